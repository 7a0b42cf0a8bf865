// A model's parameters, buffers and constant tensors.
#pragma once

#include <map>
#include <string>

#include "import/pt2/archive.h"
#include "import/pt2/fields.h"
#include "ir/tensor.h"

namespace ferrule::pt2 {

struct Weight {
  ir::Tensor tensor;
  /// The entry that holds it, and the first and last of that entry's elements that it reaches.
  std::string storage;
  int64_t first = 0;
  int64_t last = -1;
  /// Whether the last axis holds the two parts of a complex number.
  bool is_complex = false;

  bool overlaps(const Weight& other) const {
    return storage == other.storage && first <= other.last && other.first <= last;
  }
};

class Weights {
 public:
  Weights(Archive& archive, const std::string& model);

  /// By its name in the module.
  Weight read(const std::string& name);

 private:
  Weight read_payload(const std::string& folder, const Json& payload);

  Archive& archive_;
  /// By folder.
  std::map<std::string, Json> tables_;
};

}  // namespace ferrule::pt2
