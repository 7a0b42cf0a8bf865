#include "runtime/buffers.h"

#include <algorithm>
#include <cstring>

#include "format/placement.h"

namespace ferrule {

bool Buffers::init(const File& file, const fb::Method& method, SizeTable& sizes, ferrule_arena& arena,
                   Status& status) {
  file_ = &file;
  method_ = &method;
  sizes_ = &sizes;
  arena_ = &arena;
  if (!entries_.allocate(arena.allocator(), method.buffers()->size() + 1, status) ||
      !heights_.allocate(arena.allocator(), method.steps()->size() + 2, status)) {
    return false;
  }
  for (int i = 0; i < scratch_buffer(); ++i) {
    const fb::Buffer& buffer = *at(method.buffers(), i);
    if (buffer.kind() == fb::BufferKind::Weight) redirect(i, file.weight(buffer.index()).data());
    const bool is_given = buffer.kind() == fb::BufferKind::Input || buffer.kind() == fb::BufferKind::State ||
                          buffer.kind() == fb::BufferKind::NextState;
    if (is_given && sizes.is_late(buffer.bytes()))
      return damaged(status, "the size of an input or a state depends on the call");
  }
  return true;
}

void Buffers::want(int buffer, int64_t bytes) {
  Entry& found = entry(buffer);
  if (bytes <= found.wanted) return;
  // Sizes that creep up, as a cache's does, must not move the arena on every call.
  found.wanted = std::max(std::min(bytes, 2 * kMaxElements), found.capacity + found.capacity / 4);
  must_grow_ = true;
}

void Buffers::cancel_growth() {
  for (Entry& each : entries_) each.wanted = each.capacity;
  must_grow_ = base_ == nullptr;
}

int64_t Buffers::place_wanted() {
  Skyline skyline(heights_);
  for (int i = 0; i < scratch_buffer(); ++i) {
    const fb::Buffer& buffer = *at(method_->buffers(), i);
    if (is_in_arena(buffer.kind())) entry(i).next_offset = skyline.place(buffer, entry(i).wanted);
  }
  entry(scratch_buffer()).next_offset = skyline.top();
  return saturating_add(skyline.top(), entry(scratch_buffer()).wanted);
}

bool Buffers::grow(int time, Status& status) {
  if (!must_grow_) return true;
  const int64_t total = place_wanted();
  Bytes block;
  if (!block.allocate(arena_->allocator(),
                      std::max<uint64_t>(static_cast<uint64_t>(total), arena_->block.size()), status)) {
    cancel_growth();
    return false;
  }
  for (int i = 0; i < scratch_buffer(); ++i) {
    const fb::Buffer& buffer = *at(method_->buffers(), i);
    const Entry& each = entry(i);
    if (each.outside == nullptr && each.capacity > 0 && buffer.first() <= time && time <= buffer.last()) {
      std::memcpy(block.data() + each.next_offset, base_ + each.offset, static_cast<size_t>(each.capacity));
    }
  }
  for (Entry& each : entries_) {
    each.offset = each.next_offset;
    each.capacity = each.wanted;
  }
  std::swap(arena_->block, block);
  if (time == kNothingAlive && old_block_.data() == nullptr) std::swap(old_block_, block);
  base_ = arena_->block.data();
  total_ = total;
  must_grow_ = false;
  ++generation_;
  return true;
}

void Buffers::follow_arena() {
  if (base_ == nullptr || base_ == arena_->block.data()) return;
  base_ = arena_->block.data();
  ++generation_;
}

bool Buffers::holds(const void* pointer) const {
  const auto is_inside = [&](const Bytes& block) {
    return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(block.data()) < block.size();
  };
  return is_inside(arena_->block) || is_inside(old_block_);
}

bool Buffers::resolve(int tensor, cpu::Operand& operand, int64_t& byte_offset, Status& status) {
  SizeTable& sizes = *sizes_;
  const fb::Tensor& view = *at(method_->tensors(), tensor);
  operand = {DType{view.dtype()}, view.shape()->size()};
  for (size_t axis = 0; axis < operand.rank; ++axis)
    operand.shape[axis] = sizes[at(view.shape(), static_cast<int64_t>(axis))];
  const auto is_extent = [](int64_t extent) { return extent >= 0 && extent <= kMaxElements; };
  if (!std::ranges::all_of(operand.shape, operand.shape + operand.rank, is_extent) ||
      operand.count() > kMaxElements) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "these inputs lead to a tensor of the impossible shape ",
                       ShapeText{operand.extents()});
  }
  byte_offset = 0;
  if (operand.count() == 0) return true;

  const int64_t offset = sizes[view.offset()];
  int64_t lowest = offset;
  int64_t highest = offset;
  for (size_t axis = 0; axis < operand.rank; ++axis) {
    if (operand.shape[axis] == 1) continue;
    operand.strides[axis] = sizes[at(view.strides(), static_cast<int64_t>(axis))];
    int64_t& end = operand.strides[axis] < 0 ? lowest : highest;
    end = saturating_add(end, saturating_mul(operand.strides[axis], operand.shape[axis] - 1));
  }
  const fb::Buffer& buffer = *at(method_->buffers(), view.buffer());
  const int64_t bytes = buffer.kind() == fb::BufferKind::Weight ? std::ssize(file_->weight(buffer.index()))
                                                                : sizes[buffer.bytes()];
  const auto element = static_cast<int64_t>(size_of(operand.dtype));
  if (lowest < 0 || highest >= bytes / element) return damaged(status, "a tensor lies outside its buffer");
  // Kernels multiply strides as they prepare, which is before the arena would fail to grow.
  if (bytes > kMaxElements)
    return fail_to_allocate(arena_->allocator(), static_cast<uint64_t>(bytes), status);
  if (is_in_arena(buffer.kind())) want(view.buffer(), bytes);
  byte_offset = offset * element;
  return true;
}

}  // namespace ferrule
