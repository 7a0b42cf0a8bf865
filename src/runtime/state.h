#pragma once

#include <atomic>
#include <cstddef>
#include <string_view>

#include "runtime/program.h"
#include "runtime/state_slot.h"

/// The state of a program's methods, by name, except what delegates hold.
struct ferrule_state {
 public:
  explicit ferrule_state(const ferrule::Allocator& allocator) : allocator_(allocator) {}

  [[nodiscard]] bool init(const ferrule_program& program, ferrule::Status& status);

  const ferrule::Allocator& allocator() const { return allocator_; }
  const ferrule_program* program() const { return program_; }
  /// Null if there is none of that name.
  ferrule::StateSlot* find(std::string_view name) const;

  std::atomic<bool> in_use{false};

 private:
  ferrule::Allocator allocator_;
  const ferrule_program* program_ = nullptr;
  ferrule::Array<ferrule::StateSlot> slots_;
  size_t count_ = 0;
};
