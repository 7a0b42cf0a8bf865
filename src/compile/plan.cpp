#include "compile/plan.h"

#include <algorithm>

#include "compile/memory_plan.h"

namespace ferrule {

Plan::Plan(std::string name, Weights& weights)
    : method_(std::make_unique<fb::MethodT>()), weights_(weights), sizes_(*method_) {
  method_->name = std::move(name);
  method_->segments.push_back(std::make_unique<fb::SegmentT>());
}

View Plan::add_buffer(fb::BufferKind kind, int index, const ir::Type& type, const ir::Order& order) {
  buffers_.push_back({kind, index, product(type.shape) * static_cast<int64_t>(size_of(type.dtype))});
  return {static_cast<int>(buffers_.size()) - 1, type.dtype, 0, type.shape, dense_strides(type.shape, order)};
}

View Plan::allocate(const ir::Type& type, const ir::Order& order) {
  return add_buffer(fb::BufferKind::Arena, -1, type, order);
}

int Plan::add_weight(PendingWeight weight) {
  weights_.push_back(std::move(weight));
  return static_cast<int>(weights_.size()) - 1;
}

View Plan::store(PendingWeight weight, DType dtype, const ir::Shape& shape) {
  return add_buffer(fb::BufferKind::Weight, add_weight(std::move(weight)), {dtype, shape},
                    ir::row_major(shape.size()));
}

View Plan::store(const ir::Tensor& constant, const ir::Order& order) {
  const ir::Tensor stored = constant.transposed(order);
  const int64_t bytes = stored.count() * static_cast<int64_t>(size_of(stored.dtype()));
  return store({fb::WeightLayout::RowMajor, bytes, [stored] { return stored.dense(); }, recipe_of(stored)},
               stored.dtype(), ir::to_shape(stored.shape()))
      .transposed(ir::inverse(order));
}

void Plan::describe_port(fb::PortT& port, const std::string& name, const ir::Type& type) {
  port.name = name;
  port.dtype = static_cast<uint8_t>(type.dtype);
  port.shape = sizes_.add(type.shape);
  port.labels.clear();
  for (const ir::Size& extent : type.shape) {
    port.labels.push_back(extent.as_dimension() != nullptr ? extent.as_dimension()->name
                                                           : extent.to_string());
  }
}

View Plan::add_port(fb::PortT& port, const std::string& name, const ir::Type& type, fb::BufferKind kind,
                    size_t index) {
  describe_port(port, name, type);
  View view = add_buffer(kind, static_cast<int>(index), type, ir::row_major(type.shape.size()));
  port.buffer = view.buffer;
  if (kind == fb::BufferKind::Input || kind == fb::BufferKind::State)
    buffers_.back().first = buffers_.back().last = 0;
  return view;
}

int Plan::add_tensor(const View& view) {
  if (!view.is_present()) return -1;
  Buffer& buffer = buffers_[static_cast<size_t>(view.buffer)];
  if (buffer.first < 0) buffer.first = time();
  buffer.last = time();

  auto tensor = std::make_unique<fb::TensorT>();
  tensor->buffer = view.buffer;
  tensor->dtype = static_cast<uint8_t>(view.dtype);
  tensor->offset = sizes_.add(view.offset);
  tensor->shape = sizes_.add(view.shape);
  tensor->strides = sizes_.add(view.strides);
  std::vector<int> key{tensor->buffer, tensor->dtype, tensor->offset};
  key.insert(key.end(), tensor->shape.begin(), tensor->shape.end());
  key.insert(key.end(), tensor->strides.begin(), tensor->strides.end());
  const auto [entry, is_new] =
      tensors_.try_emplace(std::move(key), static_cast<int>(method_->tensors.size()));
  if (is_new) method_->tensors.push_back(std::move(tensor));
  return entry->second;
}

fb::SegmentT& Plan::open_segment() {
  if (!method_->segments.back()->bindings.empty()) end_segment();
  return *method_->segments.back();
}

void Plan::add_step(Step step) {
  ++open_segment().step_count;
  auto stored = std::make_unique<fb::StepT>();
  stored->kernel = std::move(step.kernel);
  for (const View& input : step.inputs) stored->inputs.push_back(add_tensor(input));
  for (const View& output : step.outputs) stored->outputs.push_back(add_tensor(output));
  stored->sizes = sizes_.add(step.sizes);
  stored->flops = sizes_.add(step.flops);
  if (step.origin != nullptr) stored->origin = step.origin->name + " (" + step.origin->op + ")";
  method_->steps.push_back(std::move(stored));
}

void Plan::add_check(const ir::Check& check) {
  fb::SegmentT& current = open_segment();
  if (std::exchange(checked_in_segment_.try_emplace(check.condition.digest(), -1).first->second, segment()) ==
      segment())
    return;
  fb::CheckT& stored = *current.checks.emplace_back(std::make_unique<fb::CheckT>());
  stored.condition = sizes_.add(check.condition);
  stored.message = check.message;
  stored.values = sizes_.add(check.values);
}

void Plan::bind(const ir::Size& dimension, const View& scalar) {
  // Bindings in a row share a segment, unless this one's place could depend on an earlier one.
  const bool is_fixed =
      scalar.offset.is_constant() && buffers_[static_cast<size_t>(scalar.buffer)].bytes.is_constant();
  fb::SegmentT& current = is_fixed ? *method_->segments.back() : open_segment();
  current.bindings.emplace_back(sizes_.add(*dimension.as_dimension()), -1, add_tensor(scalar));
}

void Plan::bind(const std::vector<std::pair<ir::Size, ir::Size>>& dimensions_and_values) {
  if (dimensions_and_values.empty()) return;
  fb::SegmentT& current = open_segment();
  for (const auto& [dimension, value] : dimensions_and_values) {
    const int index = sizes_.add(*dimension.as_dimension());
    current.bindings.emplace_back(index, sizes_.add(value), -1);
  }
}

fb::SegmentT& Plan::end_segment() {
  fb::SegmentT& ended = *method_->segments.back();
  ended.next = segment() + 1;
  method_->segments.emplace_back(std::make_unique<fb::SegmentT>())->first_step = time() - 1;
  return ended;
}

fb::SegmentT& Plan::end_segment(const View& condition) {
  method_->segments.back()->condition = add_tensor(condition);
  return end_segment();
}

void Plan::begin_commit() {
  end_segment().next = -1;
  method_->commit = segment();
}

void Plan::keep_alive_through_loop(int start) {
  for (Buffer& buffer : buffers_) {
    if (buffer.first < start && buffer.last >= start) buffer.last = time();
  }
}

std::unique_ptr<fb::MethodT> Plan::finish() {
  std::vector<int64_t> typical_bytes;
  for (Buffer& buffer : buffers_) {
    if (buffer.first < 0) buffer.first = buffer.last = time();
    if (buffer.kind == fb::BufferKind::Output || buffer.kind == fb::BufferKind::LateState)
      buffer.last = time();
    method_->buffers.emplace_back(buffer.kind, buffer.index, sizes_.add(buffer.bytes), buffer.first,
                                  buffer.last);
    typical_bytes.push_back(buffer.bytes.typical());
  }
  plan_memory(*method_, typical_bytes);
  return std::move(method_);
}

}  // namespace ferrule
