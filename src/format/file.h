#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "base/status.h"
#include "ferrule/runtime.h"
#include "format/program_generated.h"

namespace ferrule {

/// A .fer file whose structure has been verified: every number that refers to something does.
struct File {
  const fb::Program* metadata = nullptr;
  std::span<const std::byte> weights;
  /// Differs between any two programs.
  uint64_t identity = 0;
  /// If a load has widened some weights: where each of them all now is.
  const std::span<const std::byte>* widened = nullptr;

  std::span<const std::byte> weight(int index) const {
    if (widened != nullptr) return widened[index];
    const fb::Weight& entry = *metadata->weights()->Get(static_cast<uint32_t>(index));
    return weights.subspan(static_cast<size_t>(entry.offset()), static_cast<size_t>(entry.bytes()));
  }
};

/// `bytes` is aligned to kAlignment.
[[nodiscard]] bool open_file(std::span<const std::byte> bytes, ferrule_weight_check check, File& file,
                             Status& status);

/// The reason why the metadata is unsound, or null.
const char* find_fault(const fb::Program& program, uint64_t weights_bytes);

/// Indexes a list of the file with one of the file's own, verified, numbers.
template <class T>
auto at(const flatbuffers::Vector<T>* list, int64_t index) {
  return list->Get(static_cast<flatbuffers::uoffset_t>(index));
}

inline std::string_view text(const flatbuffers::String* string) { return {string->c_str(), string->size()}; }

/// For a fault that shows only once sizes are known. Always false.
bool damaged(Status& status, const char* what);

}  // namespace ferrule
