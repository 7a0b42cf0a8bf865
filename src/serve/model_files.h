// Finding and reading the files of a server's models.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ferrule/runtime.hpp"

namespace ferrule::serve {

struct ModelFile {
  std::string name;
  std::string path;
};

/// A folder stands for the .fer files in it, and for the .onnx files that have no .fer of their name.
std::vector<ModelFile> find_model_files(std::span<const std::string> paths);

/// Unlike a mapped program, it does not mind its file being overwritten.
Program load_private_copy(const std::string& path);

}  // namespace ferrule::serve
