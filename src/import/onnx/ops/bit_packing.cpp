// Pack and Unpack: small unsigned codes, end to end in words.
#include <algorithm>
#include <bit>

#include "import/onnx/element_types.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/reduce.h"

namespace ferrule::onnx {
namespace {

/// Numbers written with `count` digits in base `radix`, the least significant first.
struct Numeral {
  int64_t radix = 2;
  int64_t count = 1;

  Value place_values(ir::Builder& builder) const {
    Integers values{1};
    while (std::ssize(values) < count) values.push_back(values.back() * radix);
    return builder.constant(ir::Tensor::from_integers(values, {count}));
  }

  /// Along the last axis, each number becomes its digits.
  Value spell(Value numbers) const {
    const Value shifted = unsqueeze(cast(numbers, DType::kInt64), {-1}) / place_values(numbers.builder());
    return reshape(binary(BinaryKind::kRem, shifted, radix),
                   join(extents(numbers, 0, numbers.rank() - 1), {numbers.extent(-1) * count}));
  }

  /// Its inverse. Zeros fill out the last number.
  Value read(Value digits) const {
    const Size numbers = ceil_div(digits.extent(-1), count);
    Shape after(digits.shape().size());
    after.back() = numbers * count - digits.extent(-1);
    const Value rows = reshape(pad(cast(digits, DType::kInt64), Shape(after.size()), after),
                               join(extents(digits, 0, digits.rank() - 1), {numbers, count}));
    return reduce(ReduceKind::kSum, rows * place_values(digits.builder()), {-1}, false);
  }
};

/// A group of codes is one number, which is stored as bits.
struct CodeGroup {
  Numeral codes;
  Numeral bits;
};

CodeGroup read_grouping(Node& n) {
  if (n.has("bits")) {
    if (n.has("radix") || n.has("group_size")) fail("bits excludes radix and group_size");
    const int64_t bits = n.integer("bits");
    if (bits < 1 || bits > 8) fail("bits is {}, but must be 1 to 8", bits);
    return {{int64_t{1} << bits, 1}, {2, bits}};
  }
  const Numeral codes{n.integer("radix"), n.integer("group_size")};
  if (codes.radix < 2 || codes.radix > 256) fail("radix is {}, but must be 2 to 256", codes.radix);
  if (codes.count < 1) fail("group_size is {}, but must be 1 or more", codes.count);
  int64_t limit = 1;
  for (int64_t i = 0; i < codes.count; ++i) {
    if (limit > kInt64Max / codes.radix) fail("a group of {} codes does not fit 63 bits", codes.count);
    limit *= codes.radix;
  }
  return {codes, {2, static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(limit - 1)))}};
}

Numeral word_of(DType dtype) {
  if (dtype != DType::kUInt8 && dtype != DType::kUInt32)
    fail("the words must be uint8 or uint32, not {}", name_of(dtype));
  return {2, 8 * static_cast<int64_t>(size_of(dtype))};
}

Value pack_codes(Node& n) {
  const Value x = n.input(0);
  if (x.dtype() != DType::kUInt8) fail("the codes must be uint8, not {}", name_of(x.dtype()));
  const int64_t axis = n.integer("axis", -1);
  const CodeGroup grouping = read_grouping(n);
  const DType dtype = to_dtype(n.integer("output_type", static_cast<int64_t>(DType::kUInt8)));
  const Value words = word_of(dtype).read(grouping.bits.spell(grouping.codes.read(move_axis(x, axis, -1))));
  return move_axis(cast(words, dtype), -1, axis);
}

Value unpack_codes(Node& n) {
  const int64_t axis = n.integer("axis", -1);
  const Value words = move_axis(n.input(0), axis, -1);
  const Numeral word = word_of(words.dtype());
  const CodeGroup grouping = read_grouping(n);
  const Size count = sizes_in(scalar_of(n.input(1), "the count"), "the count", kNotNegative).front();
  const Size used_bits = ceil_div(count, grouping.codes.count) * grouping.bits.count;
  n.builder().require_equal(words.extent(-1), ceil_div(used_bits, word.count),
                            "a row has {} words, but the count needs {}");
  const Value codes = grouping.codes.spell(grouping.bits.read(slice(word.spell(words), -1, 0, used_bits)));
  return move_axis(cast(slice(codes, -1, 0, count), DType::kUInt8), -1, axis);
}

constexpr Operator kBitPackingRows[] = {
    {"Pack", 29, pack_codes},
    {"Unpack", 29, unpack_codes},
};

}  // namespace

extern constexpr Family kBitPackingFamily{"Bit packing", kBitPackingRows};

}  // namespace ferrule::onnx
