#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runtime/program.h"

namespace ferrule {

/// One value that lasts from call to call. A call writes the spare buffer, and the two swap if it succeeds.
struct StateSlot {
  std::string_view name;
  /// Until a call or a caller gives it a value, it is zeros of whatever shape the next call needs.
  bool is_reset = true;
  int64_t shape[kMaxRank] = {};
  Bytes current;
  Bytes spare;
  /// Of the first method that has it.
  const fb::Port* port = nullptr;
};

}  // namespace ferrule

/// The state of a program's methods, by name, except what delegates hold.
struct ferrule_state {
 public:
  explicit ferrule_state(const ferrule::Allocator& allocator) : allocator_(allocator) {}

  [[nodiscard]] bool init(const ferrule_program& program, ferrule::Status& status);

  const ferrule::Allocator& allocator() const { return allocator_; }
  const ferrule_program* program() const { return program_; }
  /// Null if there is none of that name.
  ferrule::StateSlot* find(std::string_view name) const;
  /// Gives a buffer at least `bytes`. Its contents are kept.
  [[nodiscard]] bool reserve(ferrule::Bytes& buffer, int64_t bytes, ferrule::Status& status) const;

  std::atomic<bool> in_use{false};

 private:
  ferrule::Allocator allocator_;
  const ferrule_program* program_ = nullptr;
  ferrule::Array<ferrule::StateSlot> slots_;
  size_t count_ = 0;
};
