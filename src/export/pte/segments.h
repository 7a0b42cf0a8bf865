// The bytes of a .pte file after its FlatBuffer.
#pragma once

#include <map>
#include <vector>

#include "compile/atomic_file.h"
#include "ir/digest.h"
#include "ir/tensor.h"

namespace ferrule::pte_export {

/// Tensors one after the other, with equal ones once. Only one at a time is ever made dense.
class Segment {
 public:
  /// Returns its offset.
  uint64_t add(const ir::Tensor& tensor);
  uint64_t size() const { return size_; }
  void write(AtomicFile& file) const;

 private:
  std::vector<ir::Tensor> tensors_;
  std::map<Digest, uint64_t> offsets_;
  uint64_t size_ = 0;
};

/// Where a segment may start, at or after `offset`.
uint64_t segment_start(uint64_t offset);

void write_zeros(AtomicFile& file, uint64_t count);

}  // namespace ferrule::pte_export
