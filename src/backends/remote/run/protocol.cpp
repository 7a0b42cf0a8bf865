#include "backends/remote/run/protocol.h"

#include <algorithm>
#include <cstring>

#include "base/dtype.h"
#include "base/limits.h"
#include "base/strided_copy.h"

namespace ferrule::remote {
namespace {

/// The extents follow, and then the elements.
struct TensorHeader {
  uint32_t dtype;
  uint32_t rank;
};

uint64_t padded(uint64_t bytes) { return (bytes + 7) & ~uint64_t{7}; }

size_t element_bytes(const ferrule_tensor& tensor) { return size_of(static_cast<DType>(tensor.dtype)); }

size_t bytes_before_data(size_t rank) { return sizeof(TensorHeader) + rank * sizeof(int64_t); }

uint64_t data_bytes(const ferrule_tensor& tensor) {
  // Too much for any message, and yet safe to add up.
  constexpr uint64_t kTooMany = uint64_t{1} << 52;
  uint64_t bytes = element_bytes(tensor);
  for (size_t axis = 0; axis < tensor.rank; ++axis) {
    if (__builtin_mul_overflow(bytes, static_cast<uint64_t>(tensor.shape[axis]), &bytes) || bytes > kTooMany)
      bytes = kTooMany;
  }
  return bytes;
}

}  // namespace

uint64_t encoded_bytes(const ferrule_tensor& tensor) {
  return bytes_before_data(tensor.rank) + padded(data_bytes(tensor));
}

std::byte* encode_tensor(const ferrule_tensor& tensor, std::byte* to) {
  std::byte* const end = to + encoded_bytes(tensor);
  // The padding must not carry what the buffer held before.
  std::memset(end - 8, 0, 8);
  const TensorHeader header{static_cast<uint32_t>(tensor.dtype), static_cast<uint32_t>(tensor.rank)};
  std::memcpy(to, &header, sizeof(header));
  std::copy_n(tensor.shape, tensor.rank, reinterpret_cast<int64_t*>(to + sizeof(header)));
  copy_to_row_major(tensor.data, {tensor.shape, tensor.rank}, tensor.byte_strides, element_bytes(tensor),
                    to + bytes_before_data(tensor.rank));
  return end;
}

bool decode_tensor(ByteSpan& rest, ferrule_tensor& tensor) {
  TensorHeader header{};
  if (rest.size() < sizeof(header)) return false;
  std::memcpy(&header, rest.data(), sizeof(header));
  if (header.dtype > UINT8_MAX || size_of(static_cast<DType>(header.dtype)) == 0 || header.rank > kMaxRank ||
      rest.size() < bytes_before_data(header.rank))
    return false;
  tensor = {rest.data() + bytes_before_data(header.rank), static_cast<ferrule_dtype>(header.dtype),
            header.rank, reinterpret_cast<const int64_t*>(rest.data() + sizeof(header)), nullptr};
  for (size_t axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] < 0 || tensor.shape[axis] > kMaxElements) return false;
  }
  const uint64_t bytes = encoded_bytes(tensor);
  if (bytes > rest.size()) return false;
  rest = rest.subspan(static_cast<size_t>(bytes));
  return true;
}

}  // namespace ferrule::remote
