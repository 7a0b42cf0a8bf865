// The .ptd files that hold a program's weights.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "import/pte/bytes.h"

namespace ferrule::pte {

struct NamedBytes {
  Bytes bytes;
  /// Where the file says what tensor they are.
  std::optional<int> scalar_type;
  std::filesystem::path file;
};

class DataFiles {
 public:
  /// With none `given`, those in the model's folder are read when a key is first asked for.
  DataFiles(std::filesystem::path model, const std::vector<std::filesystem::path>& given);

  /// Fails if no file has it, or if two disagree and neither is named after the model.
  NamedBytes find(const std::string& key);

 private:
  void read(const std::filesystem::path& path);
  void read_folder();

  std::filesystem::path model_;
  bool are_given_;
  std::vector<std::filesystem::path> files_;
  std::multimap<std::string, NamedBytes> entries_;
};

}  // namespace ferrule::pte
