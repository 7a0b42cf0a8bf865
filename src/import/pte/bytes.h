// Checked ways into the bytes of a file that a stranger may have made.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "import/source_file.h"
#include "ir/budget.h"
#include "ir/error.h"
#include "ir/tensor.h"

namespace ferrule::pte {

/// A part of a file, which keeps it alive.
struct Bytes {
  std::span<const std::byte> span;
  std::shared_ptr<const void> owner;

  /// Fails if it does not lie within these.
  Bytes part(uint64_t offset, uint64_t size, std::string_view what) const;
  Bytes from(uint64_t offset, std::string_view what) const;
  /// A vector of the FlatBuffer that these bytes are.
  Bytes inner(const flatbuffers::Vector<uint8_t>* vector) const;
  bool has_text(size_t offset, std::string_view text) const;
  /// The row-major tensor that they start with.
  ir::Tensor as_tensor(DType dtype, std::vector<int64_t> shape) const;

  /// The first `size` bytes of a header, and zeros for the rest.
  template <class Header>
  Header header(size_t offset, size_t size = sizeof(Header)) const {
    Header result{};
    std::memcpy(&result, part(offset, size, "the header").span.data(), size);
    return result;
  }
};

/// Fails on bytes that are too many for a FlatBuffer, and copies those that are not aligned for one.
Bytes fit_for_flatbuffer(Bytes bytes);

/// Verifies a FlatBuffer. `bytes` may become a copy, and must outlive the result.
template <class Root>
const Root* verified_root(Bytes& bytes, std::string_view what) {
  constexpr uint32_t kDeepest = 16;
  bytes = fit_for_flatbuffer(bytes);
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.span.data());
  // A table takes at least four bytes, unless the file uses one many times.
  flatbuffers::Verifier verifier(data, bytes.span.size(), kDeepest, static_cast<uint32_t>(bytes.span.size()));
  if (!verifier.VerifyBuffer<Root>(nullptr)) invalid_file("{} is damaged or cut short", what);
  return flatbuffers::GetRoot<Root>(data);
}

// A verified FlatBuffer may still lack any string, vector or table. It may also point at one from any number
// of places, so each copy counts against the compile's limit.

inline std::string text_of(const flatbuffers::String* text) {
  if (text == nullptr) return "";
  charge_folding(text->size());
  return text->str();
}

template <class T>
size_t count_of(const flatbuffers::Vector<T>* vector) {
  return vector != nullptr ? vector->size() : 0;
}

template <class T>
const T& present(const T* table, std::string_view what) {
  if (table == nullptr) invalid_file("{} is missing", what);
  return *table;
}

template <class T>
const T& table_at(const flatbuffers::Vector<flatbuffers::Offset<T>>* tables, uint64_t index,
                  std::string_view what) {
  if (index >= count_of(tables)) invalid_file("there is no {} {} among {}", what, index, count_of(tables));
  return *tables->Get(static_cast<uint32_t>(index));
}

/// The verifier does not see to it that wide elements are aligned.
template <class T>
T number_at(const flatbuffers::Vector<T>* numbers, uint64_t index, std::string_view what) {
  if (index >= count_of(numbers)) invalid_file("there is no {} {} among {}", what, index, count_of(numbers));
  T number{};
  std::memcpy(&number, numbers->Data() + index * sizeof(T), sizeof(T));
  return number;
}

template <class To = int64_t, class T>
std::vector<To> numbers_of(const flatbuffers::Vector<T>* numbers) {
  charge_folding(count_of(numbers) * sizeof(To));
  std::vector<To> result(count_of(numbers));
  for (size_t i = 0; i < result.size(); ++i) result[i] = static_cast<To>(number_at(numbers, i, "number"));
  return result;
}

}  // namespace ferrule::pte
