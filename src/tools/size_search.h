// The order in which sizes are tried for a program whose user gave none.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

namespace ferrule::tools {

struct OpenSize {
  int64_t min = 0;
  /// -1 if there is no bound.
  int64_t max = -1;
  bool is_batch = false;
};

/// Offers values for `sizes`, likeliest first and within their bounds, until `stop` returns true.
void search_sizes(std::span<const OpenSize> sizes, bool are_images,
                  const std::function<bool(std::span<const int64_t>)>& stop);

}  // namespace ferrule::tools
