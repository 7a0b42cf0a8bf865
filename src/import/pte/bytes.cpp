#include "import/pte/bytes.h"

namespace ferrule::pte {

Bytes Bytes::part(uint64_t offset, uint64_t size, std::string_view what) const {
  if (offset > span.size() || size > span.size() - offset) {
    invalid_file("the file is damaged or cut short: {} takes {} bytes from offset {}, of {}", what, size,
                 offset, span.size());
  }
  return {span.subspan(offset, size), owner};
}

Bytes Bytes::from(uint64_t offset, std::string_view what) const {
  return part(offset, offset < span.size() ? span.size() - offset : 0, what);
}

Bytes Bytes::inner(const flatbuffers::Vector<uint8_t>* vector) const {
  if (vector == nullptr) return {};
  return {std::as_bytes(std::span(vector->data(), vector->size())), owner};
}

bool Bytes::has_text(size_t offset, std::string_view text) const {
  return span.size() >= offset + text.size() &&
         std::memcmp(span.data() + offset, text.data(), text.size()) == 0;
}

ir::Tensor Bytes::as_tensor(DType dtype, std::vector<int64_t> shape) const {
  const uint64_t size = static_cast<uint64_t>(ir::checked_count(shape)) * size_of(dtype);
  return {dtype, std::move(shape), part(0, size, "a tensor").span, owner};
}

Bytes fit_for_flatbuffer(Bytes bytes) {
  if (bytes.span.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) invalid_file("a FlatBuffer cannot take 2 GB or more");
  if (reinterpret_cast<uintptr_t>(bytes.span.data()) % alignof(uint64_t) == 0) return bytes;
  const auto copy = std::make_shared<const std::vector<std::byte>>(bytes.span.begin(), bytes.span.end());
  return {*copy, copy};
}

}  // namespace ferrule::pte
