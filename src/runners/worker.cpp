#include "runners/worker.h"

#include <algorithm>
#include <atomic>

#include "runners/sequence.h"

namespace ferrule::runners {

uint64_t unique_number() {
  static std::atomic<uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Worker::Worker(const Program& program, const InstanceOptions& options)
    : program_(program), options_(options), instances_(2 * program.method_count()) {
  options_.arena = make_arena(program);
  options_.state = make_state(program);
  if (options_.pool == nullptr && options_.threads > 1) options_.pool = make_thread_pool(options_.threads);
}

Instance& Worker::instance(const Method& method, bool packed) {
  std::optional<Instance>& found = instances_[2 * method.index + (packed ? 1 : 0)];
  if (found) return *found;
  options_.method = method.index;
  options_.packed = packed;
  return found.emplace(program_, options_);
}

Outputs Worker::call(const Method& method, std::span<const ferrule_tensor> inputs, Sequence* sequence) {
  Instance& chosen = instance(method);
  if (!method.has_state) return run_into_outputs(method, chosen, inputs);

  const uint64_t held = std::exchange(held_version_, 0);
  if (sequence == nullptr || sequence->saved.empty()) {
    chosen.reset();
  } else if (sequence->version != held) {
    chosen.restore_state(sequence->saved);
  }
  Outputs outputs = run_into_outputs(method, chosen, inputs);
  if (sequence != nullptr) {
    sequence->saved = chosen.save_state();
    sequence->version = held_version_ = unique_number();
  }
  return outputs;
}

bool Worker::has_measured(const Method& method, std::span<const ferrule_tensor> inputs) const {
  if (measured_ != &method) return false;
  if (method.has_fixed_outputs) return true;
  const int64_t* extent = input_extents_.data();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].rank != method.inputs[i].rank || (inputs[i].shape == nullptr && inputs[i].rank > 0))
      return false;
    for (const int64_t given : shape_of(inputs[i])) {
      if (given != *extent++) return false;
    }
  }
  // A state's shape counts too.
  return !method.has_state;
}

void Worker::measure(const Method& method, Instance& chosen, std::span<const ferrule_tensor> inputs) {
  measured_ = nullptr;
  input_extents_.clear();
  output_extents_.clear();
  if (!method.has_fixed_outputs) {
    chosen.prepare(inputs);
    for (const ferrule_tensor& input : inputs)
      input_extents_.insert(input_extents_.end(), input.shape, input.shape + input.rank);
  }
  for (size_t i = 0; i < method.outputs.size(); ++i) {
    const int64_t* const shape = method.has_fixed_outputs ? method.outputs[i].shape : chosen.output(i).shape;
    output_extents_.insert(output_extents_.end(), shape, shape + method.outputs[i].rank);
  }
  measured_ = &method;
}

Outputs Worker::run_into_outputs(const Method& method, Instance& chosen,
                                 std::span<const ferrule_tensor> inputs) {
  Outputs outputs(method.outputs.size());
  buffers_.assign(outputs.size(), {});
  if (!has_measured(method, inputs)) measure(method, chosen, inputs);
  const int64_t* extents = output_extents_.data();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ferrule_port& port = method.outputs[i];
    const std::span<const int64_t> shape(std::exchange(extents, extents + port.rank), port.rank);
    if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) continue;
    outputs[i] = make_output(port, shape);
    buffers_[i] = {outputs[i].data.get(), byte_count(outputs[i].view())};
  }
  chosen.run(inputs, buffers_);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].data != nullptr) continue;
    const ferrule_tensor late = chosen.output(i);
    outputs[i] = make_output(method.outputs[i], shape_of(late));
    copy_dense(late, outputs[i].data.get());
  }
  return outputs;
}

}  // namespace ferrule::runners
