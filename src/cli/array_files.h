// .npy and .npz files on disk. Errors name the file.
#pragma once

#include <string>
#include <vector>

#include "tools/array.h"

namespace ferrule::cli {

tools::Array read_npy(const std::string& path);

/// The arrays of a .npz, or the one of a .npy with an empty name. The contents tell which it is.
std::vector<tools::NamedArray> read_arrays(const std::string& path);

/// A .npy if the path ends so, which needs exactly one array; else a .npz.
void write_arrays(const std::string& path, const std::vector<tools::NamedArray>& arrays);

}  // namespace ferrule::cli
