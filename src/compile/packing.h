#pragma once

#include <cstdint>
#include <vector>

namespace ferrule {

/// A buffer that is in use from the time `first` to the time `last`, both included. Times are not negative.
struct Tenancy {
  int first = 0;
  int last = 0;
  int64_t bytes = 0;
};

/// Their offsets: largest first, each in the lowest gap among the buffers that are alive with it.
std::vector<int64_t> pack_greedily(const std::vector<Tenancy>& buffers);

}  // namespace ferrule
