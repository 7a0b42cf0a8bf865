#include "format/placement.h"

#include <algorithm>

#include "base/checked.h"
#include "base/limits.h"

namespace ferrule {

Skyline::Skyline(std::span<int64_t> heights) : heights_(heights) {
  std::fill(heights.begin(), heights.end(), 0);
}

int64_t Skyline::place(const fb::Buffer& buffer, int64_t bytes) {
  if (bytes == 0) return 0;
  const auto life = heights_.subspan(static_cast<size_t>(buffer.first()),
                                     static_cast<size_t>(buffer.last() - buffer.first()) + 1);
  // Inputs also keep clear of the outputs, so that the last call's outputs can be copied in as the next's
  // inputs.
  const bool is_input = buffer.kind() == fb::BufferKind::Input;
  const int64_t offset =
      std::max(*std::max_element(life.begin(), life.end()), is_input ? heights_.back() : 0);
  const int64_t end = saturating_add(offset, round_up(bytes, static_cast<int64_t>(kAlignment)));
  std::fill(life.begin(), life.end(), end);
  if (is_input) heights_.back() = end;
  top_ = std::max(top_, end);
  return offset;
}

}  // namespace ferrule
