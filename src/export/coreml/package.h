// The files of an .mlpackage.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "compile/atomic_file.h"
#include "export/coreml/mil.h"

namespace ferrule::coreml {

/// weight.bin, in MIL's blob storage format. The tensors are converted one at a time, as it is written.
class Weights {
 public:
  /// The element is a float. Returns the offset by which a program names the tensor.
  uint64_t add(ir::Tensor tensor, Element element);
  void write(AtomicFile& file) const;

 private:
  /// Of the file's header, of each blob's header, and what each blob is aligned to.
  static constexpr uint64_t kUnit = 64;

  struct Blob {
    ir::Tensor tensor;
    Element element = Element::kFloat;
    uint64_t offset = 0;
  };

  std::vector<Blob> blobs_;
  uint64_t end_ = kUnit;
};

/// Replaces a package that is at `path` only when the new one is whole, and replaces nothing else.
void write_package(const std::filesystem::path& path, const std::string& model, const Weights& weights);

}  // namespace ferrule::coreml
