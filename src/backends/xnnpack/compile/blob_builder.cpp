#include "backends/xnnpack/compile/blob_builder.h"

#include <algorithm>

#include "base/limits.h"

namespace ferrule::xnnpack {

BlobBuilder::BlobBuilder(size_t input_count)
    : sizes_(*(subgraph_.formulas = std::make_unique<fb::MethodT>())) {
  subgraph_.input_count = static_cast<uint32_t>(input_count);
  for (size_t i = 0; i < input_count; ++i) new_tensor({});
}

void BlobBuilder::set_shape(int tensor, const ir::Shape& shape) {
  shapes_[static_cast<size_t>(tensor)] = shape;
  subgraph_.tensors[static_cast<size_t>(tensor)]->shape = sizes_.add(shape);
}

int BlobBuilder::new_tensor(const ir::Shape& shape) {
  const auto tensor = static_cast<int>(shapes_.size());
  subgraph_.tensors.push_back(std::make_unique<blob::TensorT>());
  subgraph_.tensors.back()->shape = sizes_.add(shape);
  shapes_.push_back(shape);
  producers_.push_back(nullptr);
  reshapes_.emplace_back();
  return tensor;
}

int64_t BlobBuilder::reserve_data(int64_t bytes) {
  const int64_t offset = round_up(std::ssize(data_), kAlignment);
  data_.resize(static_cast<size_t>(offset + bytes + kSlackBytes));
  return offset;
}

int BlobBuilder::constant(const ir::Tensor& values, const ir::Shape& shape) {
  const int tensor = new_tensor(shape);
  const int64_t offset = reserve_data(values.count() * int64_t{sizeof(float)});
  values.copy_to(data_.data() + offset);
  subgraph_.tensors.back()->offset = offset;
  return tensor;
}

int BlobBuilder::filled(float value, const ir::Shape& shape) {
  return constant(ir::Tensor::from_reals({value}, {1}).broadcast({product(shape).constant()}), shape);
}

int BlobBuilder::add(blob::Kind kind, std::vector<int> inputs, const ir::Shape& shape,
                     blob::NodeT attributes) {
  attributes.kind = kind;
  attributes.inputs = std::move(inputs);
  attributes.output = new_tensor(shape);
  producers_.back() =
      subgraph_.nodes.emplace_back(std::make_unique<blob::NodeT>(std::move(attributes))).get();
  return producers_.back()->output;
}

int BlobBuilder::reshaped(int tensor, const ir::Shape& shape) {
  if (this->shape(tensor) == shape) return tensor;
  for (const int made : reshapes_[static_cast<size_t>(tensor)]) {
    if (this->shape(made) == shape) return made;
  }
  const int made = add(blob::Kind::Reshape, {tensor}, shape);
  reshapes_[static_cast<size_t>(tensor)].push_back(made);
  return made;
}

bool BlobBuilder::is_made_by(int tensor, blob::Kind kind) const {
  const blob::NodeT* producer = producers_[static_cast<size_t>(tensor)];
  return producer != nullptr && producer->kind == kind;
}

std::vector<std::byte> BlobBuilder::finish(const std::vector<std::byte>& cpu_form,
                                           std::vector<int> cpu_form_weights) {
  subgraph_.cpu_form_bytes = std::ssize(cpu_form);
  subgraph_.cpu_form_offset = reserve_data(subgraph_.cpu_form_bytes);
  subgraph_.cpu_form_weights = std::move(cpu_form_weights);
  std::ranges::copy(cpu_form, data_.begin() + subgraph_.cpu_form_offset);

  flatbuffers::FlatBufferBuilder builder;
  builder.FinishSizePrefixed(blob::CreateSubgraph(builder, &subgraph_));
  data_.insert(data_.begin(), static_cast<size_t>(round_up(builder.GetSize(), kAlignment)), std::byte{0});
  std::copy_n(reinterpret_cast<const std::byte*>(builder.GetBufferPointer()), builder.GetSize(),
              data_.begin());
  return std::move(data_);
}

}  // namespace ferrule::xnnpack
