#include "base/meter.h"

#include "base/user_limits.h"

namespace ferrule {

Allocator Meter::counted(const Allocator& locking) {
  locked_.source = locking;
  return counting(locked_);
}

Allocator Meter::counting(Account& account) {
  const auto give_back = [](void* context, void* memory, size_t bytes) {
    const auto& [meter, source] = *static_cast<Account*>(context);
    source.release(source.context, memory, bytes);
    meter->take_back(bytes);
  };
  return {allocate, give_back, &account};
}

void* Meter::allocate(void* account, size_t bytes, size_t alignment) {
  const auto& [meter, source] = *static_cast<Account*>(account);
  const bool fits = meter->used_.fetch_add(bytes, std::memory_order_relaxed) + bytes - kHeld <= meter->limit_;
  void* memory = fits ? source.allocate(source.context, bytes, alignment) : nullptr;
  if (memory == nullptr) meter->used_.fetch_sub(bytes, std::memory_order_relaxed);
  return memory;
}

void Meter::take_back(uint64_t bytes) {
  if (used_.fetch_sub(bytes, std::memory_order_acq_rel) == bytes) destroy(this);
}

Meter* Meter::of(const Allocator& allocator) {
  return allocator.allocate == allocate ? static_cast<Account*>(allocator.context)->meter : nullptr;
}

bool Meter::explain(const Allocator& allocator, uint64_t bytes, Status& status) {
  if (of(allocator) == nullptr) return false;
  const Meter& meter = *of(allocator);
  const uint64_t used = meter.used_.load(std::memory_order_relaxed) - kHeld;
  if (bytes <= meter.limit_ && used <= meter.limit_ - bytes) return false;
  status.add(" with ", used, " in use");
  return name_limit(&ferrule_limits::memory_bytes, meter.limit_, status);
}

}  // namespace ferrule
