// The limits of the compile that runs on this thread, and whether it has been cancelled. Reading, building
// and folding all ask, from too many places to pass it down.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/user_limits.h"

namespace ferrule {

/// Holds for as long as it lives. Without one, the limits are the defaults, and nothing is summed or
/// cancelled.
class Budget {
 public:
  Budget(const ferrule_limits& limits, std::function<bool()> should_stop);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

 private:
  friend ferrule_limits current_limits();
  friend void allow_folding_for(uint64_t model_bytes);
  friend void charge_folding(uint64_t bytes);
  friend void throw_if_cancelled();

  Budget* outer_;
  ferrule_limits limits_;
  std::function<bool()> should_stop_;
  uint64_t free_bytes_ = 0;
  uint64_t folded_bytes_ = 0;
  bool is_cancelled_ = false;
};

ferrule_limits current_limits();

/// Throws if `amount` is past the limit. It stands for the {} in `what`, as in "a tensor has {} axes".
void require_within(Limit limit, uint64_t amount, std::string_view what);

/// A model's weights may be computed on a few times over.
void allow_folding_for(uint64_t model_bytes);
void charge_folding(uint64_t bytes);

/// Once it has thrown it always does, so code that catches errors cannot lose a cancellation.
void throw_if_cancelled();

}  // namespace ferrule
