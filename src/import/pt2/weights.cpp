#include "import/pt2/weights.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "base/strided_copy.h"
#include "ir/budget.h"

namespace ferrule::pt2 {
namespace {

using Numbers = std::vector<int64_t>;

Numbers fixed_sizes(const Json& sizes) {
  Numbers numbers;
  for (const Json& size : array_of(sizes)) numbers.push_back(integer_of(member(size, "as_int")));
  return numbers;
}

/// `bytes` runs from the tensor's first element to its last. It is copied only if it has gaps or overlaps.
ir::Tensor strided_tensor(DType dtype, const Numbers& shape, Numbers strides,
                          std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  Numbers stored = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0) stored[axis] = 1;
    strides[axis] = stored[axis] == 1 ? 0 : strides[axis] * static_cast<int64_t>(size_of(dtype));
  }
  std::vector<size_t> outermost_first(shape.size());
  std::iota(outermost_first.begin(), outermost_first.end(), 0);
  if (!is_row_major(stored, strides.data(), size_of(dtype)))
    std::ranges::stable_sort(outermost_first, [&](size_t a, size_t b) { return strides[a] > strides[b]; });
  Numbers sorted_shape;
  Numbers sorted_strides;
  std::vector<int> order(shape.size());
  for (const size_t axis : outermost_first) {
    order[axis] = static_cast<int>(sorted_shape.size());
    sorted_shape.push_back(stored[axis]);
    sorted_strides.push_back(strides[axis]);
  }
  if (is_row_major(sorted_shape, sorted_strides.data(), size_of(dtype)))
    return ir::Tensor(dtype, sorted_shape, bytes, std::move(owner)).transposed(order).broadcast(shape);

  const size_t size = static_cast<size_t>(ir::checked_count(stored)) * size_of(dtype);
  charge_folding(size);
  std::vector<std::byte> copy(size);
  copy_to_row_major(bytes.data(), stored, strides.data(), size_of(dtype), copy.data());
  return ir::Tensor(dtype, stored, std::move(copy)).broadcast(shape);
}

}  // namespace

Weights::Weights(Archive& archive, const std::string& model) : archive_(archive) {
  for (const std::string kind : {"weights", "constants"}) {
    const std::string folder = "data/" + kind + "/";
    if (archive.has(folder + model + ".pt")) {
      unsupported(
          "its {} are pickled, as torch 2.8 wrote them, and Ferrule never unpickles: load it with "
          "torch.export.load in torch 2.9 or later, and save it again",
          kind);
    }
    const std::string name = fmt::format("{}{}_{}_config.json", folder, model, kind);
    if (archive.has(name)) tables_[folder] = parse_json(text_of(archive.read(name)), in_quotes(name));
  }
}

Weight Weights::read(const std::string& name) {
  try {
    for (const auto& [folder, table] : tables_) {
      if (const Json* payload = find_member(member(table, "config"), name))
        return read_payload(folder, *payload);
    }
    invalid_file("the archive has no value for it");
  } catch (const Error& error) {
    throw within("the tensor " + in_quotes(name), error);
  }
}

Weight Weights::read_payload(const std::string& folder, const Json& payload) {
  if (member(payload, "use_pickle") != false) {
    unsupported(
        "it is pickled, as a tensor subclass is, and Ferrule never unpickles: make it a plain tensor, as "
        "torchao's unwrap_tensor_subclass does, and export the model again");
  }
  const Json& meta = member(payload, "tensor_meta");
  constexpr int64_t kStrided = 7;
  if (const Json* layout = find_member(meta, "layout"); layout != nullptr && integer_of(*layout) != kStrided)
    unsupported("it is sparse: call to_dense() on it, and export the model again");
  const std::optional<DType> part = complex_part_of(member(meta, "dtype"));
  const DType dtype = part ? *part : dtype_of(member(meta, "dtype"));
  Numbers shape = fixed_sizes(member(meta, "sizes"));
  Numbers strides = fixed_sizes(member(meta, "strides"));
  if (strides.size() != shape.size())
    invalid_file("it has {} axes, but {} strides", shape.size(), strides.size());
  int64_t offset = integer_of(member(member(meta, "storage_offset"), "as_int"));
  if (part) {
    for (int64_t& stride : strides) stride = saturating_mul(stride, 2);
    offset = saturating_mul(offset, 2);
    shape.push_back(2);
    strides.push_back(1);
  }
  Weight weight;
  weight.is_complex = part.has_value();
  if (ir::checked_count(shape) == 0) {
    weight.tensor = ir::Tensor(dtype, shape, std::vector<std::byte>());
    return weight;
  }

  weight.storage = folder + string_of(member(payload, "path_name"));
  weight.last = weight.first = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] < 0) invalid_file("it has a negative stride");
    weight.last = saturating_add(weight.last, saturating_mul(shape[axis] - 1, strides[axis]));
  }
  const SourceFile& storage = archive_.read(weight.storage);
  const size_t width = size_of(dtype);
  if (storage.bytes.empty())
    unsupported("it has no data, as a fake or meta tensor has none: export the model with its real weights");
  if (weight.first < 0 || static_cast<uint64_t>(weight.last) >= storage.bytes.size() / width)
    invalid_file("it reaches outside the {} bytes of {}", storage.bytes.size(), in_quotes(weight.storage));
  const auto bytes = storage.bytes.first(static_cast<size_t>(weight.last + 1) * width)
                         .subspan(static_cast<size_t>(weight.first) * width);
  weight.tensor = strided_tensor(dtype, shape, strides, bytes, storage.owner);
  return weight;
}

}  // namespace ferrule::pt2
