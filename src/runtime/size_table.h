#pragma once

#include <cstdint>

#include "base/memory.h"
#include "format/file.h"

namespace ferrule {

/// The values of one method's dimensions, and of the formulas over them, which are evaluated when asked for.
class SizeTable {
 public:
  /// A set of dimensions, in which those 64 apart share a bit.
  using Mask = uint64_t;

  [[nodiscard]] bool init(const fb::Method& method, const Allocator& allocator, Status& status);

  /// Saturates on overflow.
  int64_t operator[](int size) {
    const Entry& entry = entries_[static_cast<size_t>(size)];
    return entry.valid_at >= now_ ? entry.value : evaluate(size);
  }

  const fb::Size& formula(int size) const { return *at(method_->sizes(), size); }
  Mask dimensions_of(int size) const { return entries_[static_cast<size_t>(size)].mask; }
  /// Whether it depends on a dimension that is bound in the course of a call.
  bool is_late(int size) const { return entries_[static_cast<size_t>(size)].is_late; }

  void bind(int dimension, int64_t value);
  /// Moves on whenever a dimension changes. It is never 0.
  uint64_t now() const { return now_; }
  bool changed_since(uint64_t moment, Mask dimensions) const;

 private:
  struct Entry {
    int64_t value;
    uint64_t valid_at;
    Mask mask;
    int depth;
    bool is_late;
  };

  struct Dimension {
    int64_t value;
    bool is_late;
  };

  int64_t evaluate(int size);
  int64_t compute(const fb::Size& formula);

  const fb::Method* method_ = nullptr;
  Array<Entry> entries_;
  Array<Dimension> dimensions_;
  uint64_t now_ = 1;
  uint64_t changed_at_[64] = {};
};

}  // namespace ferrule
