#include <algorithm>
#include <cmath>

#include "export/coreml/block_writer.h"

namespace ferrule::coreml {

Variable BlockWriter::small_constant(Variable type, std::string_view bytes) {
  if (outer_ != nullptr) return outer_->small_constant(std::move(type), bytes);
  const auto [entry, is_new] = shared_.small_constants.try_emplace(immediate_value(type, bytes), type);
  if (is_new) {
    entry->second.name = shared_.names.new_name("constant");
    operations_.add_constant(entry->second, entry->first);
  }
  return entry->second;
}

Variable BlockWriter::text(std::string_view text) { return small_constant({"", Element::kString}, text); }

Variable BlockWriter::flag(bool value) {
  return small_constant({"", Element::kBool}, std::string(1, value ? 1 : 0));
}

Variable BlockWriter::real_number(double value, Element element) {
  // An epsilon must not become zero.
  constexpr double kLeastHalf = 0x1p-24;
  if (element == Element::kHalf && value > 0) value = std::max(value, kLeastHalf);
  return small_constant({"", element}, element_bytes(ir::Tensor::from_reals({value}, {}), element));
}

Variable BlockWriter::integers(const std::vector<int64_t>& values, std::vector<int64_t> shape) {
  const std::string bytes = element_bytes(ir::Tensor::from_integers(values, shape), Element::kInt);
  return small_constant({"", Element::kInt, std::move(shape)}, bytes);
}

Variable BlockWriter::stored(ir::Value value, const ir::Tensor& tensor, Element element) {
  constexpr int64_t kLeastWeights = 10;
  if (outer_ != nullptr) return outer_->stored(value, tensor, element);
  Variable made{"", element, tensor.shape()};
  if (made.shape.empty() || std::ssize(made.shape) > kMostAxes) made.shape = {tensor.count()};
  if (!is_real(element) || tensor.count() < kLeastWeights)
    return small_constant(made, element_bytes(tensor, element));
  Variable& known = shared_.weight_constants[{value.id(), element}];
  if (known.shape != made.shape) {
    made.name = shared_.names.new_name("weights");
    operations_.add_constant(made, value_in_weights(made, shared_.weights.add(tensor, element)));
    known = made;
  }
  return known;
}

Variable BlockWriter::constant(ir::Value value, Element element) {
  constexpr int64_t kMostRepeated = 1024;
  const ir::Tensor& whole = *value.constant();
  const ir::Tensor compact = whole.compact();
  // Before iOS 18 the file of weights takes no int32, so quantised weights go there as float16.
  const bool is_packed = element == Element::kInt && compact.count() > kMostRepeated &&
                         std::ranges::all_of(compact.integers(), [](int64_t x) {
                           return x >= -kLargestWholeHalf && x <= kLargestWholeHalf;
                         });
  const auto read = [&](const ir::Tensor& tensor) {
    return converted(stored(value, tensor, is_packed ? Element::kHalf : element), element);
  };
  if (whole.count() <= kMostRepeated || compact.shape() == whole.shape() || value.rank() > kMostAxes)
    return read(whole);
  ir::Shape repeats;
  for (size_t axis = 0; axis < whole.shape().size(); ++axis)
    repeats.emplace_back(whole.shape()[axis] / compact.shape()[axis]);
  return emit("tile", {"", element, whole.shape()},
              {{"x", {read(compact)}}, {"reps", {size_vector(repeats)}}});
}

}  // namespace ferrule::coreml
