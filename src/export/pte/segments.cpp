#include "export/pte/segments.h"

namespace ferrule::pte_export {
namespace {

// Those of ExecuTorch's own exporter.
constexpr uint64_t kTensorAlignment = 16;
constexpr uint64_t kSegmentAlignment = 128;

uint64_t aligned_to(uint64_t alignment, uint64_t offset) {
  return (offset + alignment - 1) / alignment * alignment;
}

std::span<const std::byte> bytes_in(const ir::Tensor& dense) {
  return {dense.data(), static_cast<size_t>(dense.count()) * size_of(dense.dtype())};
}

}  // namespace

uint64_t Segment::add(const ir::Tensor& tensor) {
  const ir::Tensor dense = tensor.dense();
  const auto [entry, is_new] =
      offsets_.emplace(Digest::of(bytes_in(dense)), aligned_to(kTensorAlignment, size_));
  if (is_new) {
    tensors_.push_back(tensor);
    size_ = entry->second + bytes_in(dense).size();
  }
  return entry->second;
}

void Segment::write(AtomicFile& file) const {
  uint64_t end = 0;
  for (const ir::Tensor& tensor : tensors_) {
    const ir::Tensor dense = tensor.dense();
    const uint64_t start = aligned_to(kTensorAlignment, end);
    write_zeros(file, start - end);
    file.append(bytes_in(dense));
    end = start + bytes_in(dense).size();
  }
}

uint64_t segment_start(uint64_t offset) { return aligned_to(kSegmentAlignment, offset); }

void write_zeros(AtomicFile& file, uint64_t count) { file.append(std::vector<std::byte>(count)); }

}  // namespace ferrule::pte_export
