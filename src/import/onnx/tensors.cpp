// The field numbers are those of onnx.proto.
#include "import/onnx/tensors.h"

#include <cstring>

#include "base/parse_number.h"
#include "import/onnx/element_types.h"
#include "import/onnx/narrow_integers.h"
#include "import/onnx/wire.h"
#include "ir/budget.h"
#include "ir/error.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantize.h"

namespace ferrule::onnx {
namespace {

/// A TensorProto, with its values in whichever field holds them.
struct StoredTensor {
  std::vector<int64_t> shape;
  int64_t element_type = 0;
  /// Runs of little-endian elements.
  std::vector<std::string_view> raw;
  std::vector<std::string_view> floats;
  std::vector<std::string_view> doubles;
  std::vector<int64_t> integers;
  bool external = false;
  std::map<std::string_view, std::string_view> external_entries;
};

/// A fixed-width element that is not packed, as a run of its own.
std::string_view get_run(Fields& fields, size_t bytes) {
  const char* start = fields.data().data();
  fields.skip();
  return {start, bytes};
}

StoredTensor parse(std::string_view message) {
  StoredTensor stored;
  for (Fields fields(message); fields.next();) {
    switch (fields.field()) {
      case varint(1):
      case delimited(1):
        fields.append_integers(stored.shape);
        break;
      case varint(2):
        stored.element_type = fields.get_int64();
        break;
      case delimited(3):
        unsupported("it is stored in segments, which is not supported");
      case fixed32(4):
        stored.floats.push_back(get_run(fields, sizeof(float)));
        break;
      case delimited(4):
        stored.floats.push_back(fields.get_text());
        break;
      case varint(5):
      case delimited(5):
      case varint(7):
      case delimited(7):
      case varint(11):
      case delimited(11):
        fields.append_integers(stored.integers);
        break;
      case delimited(9):
        stored.raw = {fields.get_text()};
        break;
      case fixed64(10):
        stored.doubles.push_back(get_run(fields, sizeof(double)));
        break;
      case delimited(10):
        stored.doubles.push_back(fields.get_text());
        break;
      case delimited(13): {
        const std::string_view entry = fields.get_text();
        stored.external_entries[find_text(entry, 1)] = find_text(entry, 2);
        break;
      }
      case varint(14):
        stored.external = fields.get_int64() == 1;
        break;
      default:
        fields.skip();
    }
  }
  return stored;
}

uint64_t external_number(const StoredTensor& stored, std::string_view key, uint64_t fallback) {
  const auto entry = stored.external_entries.find(key);
  if (entry == stored.external_entries.end()) return fallback;
  const std::string_view text = entry->second;
  if (const std::optional<uint64_t> number = parse_number<uint64_t>(text)) return *number;
  invalid_file("the {} of its external weights is {}, which is not a count of bytes", key, in_quotes(text));
}

uint64_t byte_count(DType dtype, const std::vector<int64_t>& shape) {
  try {
    return static_cast<uint64_t>(ir::checked_count(shape)) * size_of(dtype);
  } catch (const Error& error) {
    // Inside a branch, fail() would put this off until the branch is taken.
    throw Error(error.what(), error.code() == FERRULE_INVALID_ARGUMENT ? FERRULE_INVALID_FILE : error.code());
  }
}

void require_bytes(uint64_t stored, uint64_t needed) {
  if (stored != needed) invalid_file("it holds {} bytes, but its shape and type need {}", stored, needed);
}

/// Each integer holds one element, in its low bytes. For the 16-bit floats those are the bits.
std::vector<std::byte> narrow(const std::vector<int64_t>& integers, DType dtype) {
  const size_t size = size_of(dtype);
  std::vector<std::byte> bytes(integers.size() * size);
  for (size_t i = 0; i < integers.size(); ++i) {
    const int64_t value = dtype == DType::kBool ? static_cast<int64_t>(integers[i] != 0) : integers[i];
    std::memcpy(&bytes[i * size], &value, size);
  }
  return bytes;
}

/// The row-major position of each value of a sparse tensor.
std::vector<int64_t> sparse_positions(const ir::Tensor& indices, int64_t count,
                                      const std::vector<int64_t>& shape) {
  const bool linear = indices.shape() == std::vector<int64_t>{count};
  const std::vector<int64_t> extents = linear ? std::vector<int64_t>{ir::checked_count(shape)} : shape;
  if (!is_integer(indices.dtype()) ||
      (!linear && indices.shape() != std::vector<int64_t>{count, static_cast<int64_t>(shape.size())})) {
    invalid_file("its indices do not match its {} values", count);
  }
  const std::vector<int64_t> coordinates = indices.integers();
  std::vector<int64_t> positions(static_cast<size_t>(count));
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const int64_t extent = extents[i % extents.size()];
    if (coordinates[i] < 0 || coordinates[i] >= extent)
      invalid_file("index {} is out of range", coordinates[i]);
    int64_t& position = positions[i / extents.size()];
    position = position * extent + coordinates[i];
  }
  return positions;
}

template <class Read>
auto blamed_on(const TensorDef& tensor, Read read) {
  const auto blame = [&](const Error& error) {
    return within(tensor.name.empty() ? "its tensor" : "tensor " + in_quotes(tensor.name), error);
  };
  try {
    return read();
  } catch (const protozero::exception&) {
    throw blame(Error("the file is damaged here", FERRULE_INVALID_FILE));
  } catch (const Error& error) {
    throw blame(error);
  }
}

ir::Tensor decode(StoredTensor stored, ExternalData& external, const std::shared_ptr<const void>& owner) {
  const DType dtype = to_dtype(stored.element_type);
  const uint64_t needed = byte_count(dtype, stored.shape);
  if (stored.external) {
    // Some writers give a length of 0 for "all that it needs".
    if (const uint64_t length = external_number(stored, "length", 0); length != 0)
      require_bytes(length, needed);
    const SourceFile part =
        external.read(stored.external_entries["location"], external_number(stored, "offset", 0), needed);
    return {dtype, stored.shape, part.bytes, part.owner};
  }

  std::vector<std::byte> bytes;
  const bool has_raw = !stored.raw.empty() && !stored.raw.front().empty();
  if (has_raw || dtype == DType::kFloat32 || dtype == DType::kFloat64) {
    const auto& typed = dtype == DType::kFloat32 ? stored.floats : stored.doubles;
    for (const std::string_view text : has_raw ? stored.raw : typed) {
      const auto run = std::as_bytes(std::span(text));
      if (run.size() == needed && (has_raw || typed.size() == 1)) return {dtype, stored.shape, run, owner};
      bytes.insert(bytes.end(), run.begin(), run.end());
    }
  } else {
    bytes = narrow(stored.integers, dtype);
  }
  require_bytes(bytes.size(), needed);
  return {dtype, stored.shape, std::move(bytes)};
}

}  // namespace

ir::Tensor TensorReader::read(const TensorDef& tensor) {
  return blamed_on(tensor,
                   [&] { return tensor.sparse ? read_sparse(tensor.message) : read_dense(tensor.message); });
}

ir::Value TensorReader::build(ir::Builder& builder, const TensorDef& tensor) {
  if (tensor.sparse) return builder.constant(read(tensor));
  return blamed_on(tensor, [&] { return build_dense(builder, tensor.message); });
}

ir::Tensor TensorReader::read_dense(std::string_view message) {
  return decode(parse(message), external_, owner_);
}

ir::Value TensorReader::build_dense(ir::Builder& builder, std::string_view message) {
  StoredTensor stored = parse(message);
  const std::optional<NarrowType> type = narrow_type(stored.element_type);
  if (!type) return builder.constant(decode(std::move(stored), external_, owner_));

  const ir::Shape shape = ir::to_shape(stored.shape);
  const auto count = static_cast<int64_t>(byte_count(DType::kUInt8, stored.shape));
  const int64_t per_byte = 8 / type->bits;
  // Rows that each start on a byte can be picked while they are still packed.
  if (stored.shape.empty() || stored.shape.back() % per_byte != 0) stored.shape = {count};
  const int64_t row = stored.shape.back();
  stored.shape.back() = (row + per_byte - 1) / per_byte;
  stored.element_type = static_cast<int64_t>(DType::kUInt8);
  const ir::Value bytes = builder.constant(decode(std::move(stored), external_, owner_));
  return reshape(unpack(bytes, type->bits, row, is_signed_integer(type->dtype)), shape);
}

ir::Tensor TensorReader::read_sparse(std::string_view message) {
  constexpr uint32_t kValues = 1;
  constexpr uint32_t kIndices = 2;
  constexpr uint32_t kShape = 3;
  std::vector<int64_t> shape;
  for (Fields fields(message); fields.next();) {
    if (fields.field() == varint(kShape) || fields.field() == delimited(kShape)) {
      fields.append_integers(shape);
    } else {
      fields.skip();
    }
  }
  const ir::Tensor values = read_dense(find_text(message, kValues));
  const uint64_t needed = byte_count(values.dtype(), shape);
  // It is stored densely, so a few bytes of a file can ask for any amount of memory.
  charge_folding(needed);

  std::vector<std::byte> bytes(needed);
  if (values.count() > 0) {
    if (needed == 0) invalid_file("it has values, but its shape has no room for any");
    const size_t size = size_of(values.dtype());
    const auto positions = sparse_positions(read_dense(find_text(message, kIndices)), values.count(), shape);
    for (size_t i = 0; i < positions.size(); ++i) {
      std::memcpy(&bytes[static_cast<size_t>(positions[i]) * size], values.data() + i * size, size);
    }
  }
  return {values.dtype(), shape, std::move(bytes)};
}

}  // namespace ferrule::onnx
