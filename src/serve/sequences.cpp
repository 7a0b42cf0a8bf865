#include "serve/sequences.h"

#include <fmt/core.h>

#include "serve/reply.h"
#include "serve/wording.h"

namespace ferrule::serve {

void Sequences::advance(const InferRequest& request, const std::function<std::shared_ptr<Sequence>()>& make,
                        const std::function<void(std::shared_ptr<Sequence>)>& run) {
  const NumberOrText& id = request.sequence.value();
  std::shared_ptr<Open> own = request.starts_sequence ? std::make_shared<Open>(Open{make()}) : nullptr;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Open> before = find(id);
  if (own != nullptr) {
    if (before == nullptr) require_room();
    open_[id] = own;
  } else if (before != nullptr) {
    own = before;
  } else {
    const std::string* text = std::get_if<std::string>(&id);
    throw Error(fmt::format(
        "sequence {} is not open: its first request needs sequence_start, and it ends when idle for {:g} s",
        text != nullptr ? cited(*text) : std::to_string(std::get<uint64_t>(id)),
        std::chrono::duration<double>(idle_).count()));
  }
  ++own->requests_in_hand;
  lock.unlock();

  const auto leave = [&](const std::shared_ptr<Open>& next) {
    lock.lock();
    --own->requests_in_hand;
    own->last_used = Clock::now();
    // Another request may have ended or restarted it meanwhile.
    if (find(id) != own) return;
    open_[id] = next;
    if (next == nullptr) open_.erase(id);
  };
  try {
    run(own->state);
  } catch (...) {
    leave(before);
    throw;
  }
  leave(request.ends_sequence ? nullptr : own);
}

size_t Sequences::sweep() {
  const std::lock_guard lock(mutex_);
  remove_expired();
  return open_.size();
}

bool Sequences::has_expired(const Open& open) const {
  return open.requests_in_hand == 0 && Clock::now() - open.last_used > idle_;
}

std::shared_ptr<Sequences::Open> Sequences::find(const NumberOrText& id) const {
  const auto found = open_.find(id);
  return found != open_.end() && !has_expired(*found->second) ? found->second : nullptr;
}

void Sequences::remove_expired() {
  std::erase_if(open_, [this](const auto& entry) { return has_expired(*entry.second); });
}

void Sequences::require_room() {
  if (open_.size() >= most_) remove_expired();
  if (open_.size() >= most_)
    throw Refusal(503, fmt::format("there are too many open sequences: --max-sequences is {}", most_));
}

}  // namespace ferrule::serve
