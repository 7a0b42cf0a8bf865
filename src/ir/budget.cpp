#include "ir/budget.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ir/status_error.h"
#include "platform/platform.h"

namespace ferrule {
namespace {

thread_local Budget* current_budget = nullptr;

ferrule_limits settled(ferrule_limits limits) {
  Status status;
  if (!settle_limits(limits, platform::environment_variable("FERRULE_LIMITS"), platform::memory_bytes(),
                     status))
    throw to_error(status);
  return limits;
}

}  // namespace

Budget::Budget(const ferrule_limits& limits, std::function<bool()> should_stop)
    : outer_(current_budget), limits_(settled(limits)), should_stop_(std::move(should_stop)) {
  current_budget = this;
}

Budget::~Budget() { current_budget = outer_; }

ferrule_limits current_limits() { return current_budget != nullptr ? current_budget->limits_ : settled({}); }

void require_within(Limit limit, uint64_t amount, std::string_view what) {
  const uint64_t most = current_limits().*limit;
  if (amount <= most) return;
  const size_t gap = what.rfind("{}");
  Status status;
  status.fail(limit == &ferrule_limits::memory_bytes ? FERRULE_OUT_OF_MEMORY : FERRULE_PAST_LIMIT,
              what.substr(0, gap), amount, what.substr(gap + 2));
  name_limit(limit, most, status);
  throw to_error(status);
}

void allow_folding_for(uint64_t model_bytes) {
  if (current_budget != nullptr) current_budget->free_bytes_ += 4 * model_bytes;
}

void charge_folding(uint64_t bytes) {
  if (current_budget == nullptr) return;
  const uint64_t free = std::min(bytes, current_budget->free_bytes_);
  current_budget->free_bytes_ -= free;
  current_budget->folded_bytes_ += bytes - free;
  require_within(&ferrule_limits::folded_bytes, current_budget->folded_bytes_,
                 "computing the model's constants would make {} bytes");
}

void throw_if_cancelled() {
  Budget* budget = current_budget;
  if (budget == nullptr || !budget->should_stop_) return;
  budget->is_cancelled_ = budget->is_cancelled_ || budget->should_stop_();
  if (budget->is_cancelled_) throw Error("the compile was cancelled", FERRULE_CANCELLED);
}

}  // namespace ferrule
