// What an Executor does once, when its instance is made.
#include <algorithm>

#include "format/placement.h"
#include "runtime/executor.h"

namespace ferrule {
namespace {

size_t operand_count(const fb::Step& step) { return step.inputs()->size() + step.outputs()->size(); }

size_t plan_bytes(const fb::Step& step) {
  constexpr size_t kPlanAlignment = 16;
  const cpu::Kernel* kernel = cpu::find_kernel(step.kernel_type());
  return kernel != nullptr ? (kernel->plan_bytes + kPlanAlignment - 1) / kPlanAlignment * kPlanAlignment : 0;
}

}  // namespace

bool Executor::init(const ferrule_program& program, const fb::Method& method,
                    const ferrule_instance_options& options, ThreadPool* pool, Status& status) {
  method_ = &method;
  program_ = &program;
  pool_ = pool != nullptr && pool->threads() > 1 ? pool : nullptr;
  stop_.listen(options.should_stop, options.stop_context);
  if (!allocate(program.instance_allocator(), status)) return false;
  index_segments();
  return start_delegates(program, options, status);
}

bool Executor::allocate(const Allocator& allocator, Status& status) {
  uint64_t plans = 0;
  size_t operands = 0;
  size_t most_operands = 0;
  size_t most_values = 0;
  for (const fb::Step* step : *method_->steps()) {
    plans += plan_bytes(*step);
    operands += operand_count(*step);
    most_operands = std::max(most_operands, operand_count(*step));
    most_values = std::max<size_t>(most_values, step->sizes()->size());
  }
  for (const fb::Segment* segment : *method_->segments())
    most_values = std::max<size_t>(most_values, segment->bindings()->size());
  return steps_.allocate(allocator, method_->steps()->size(), status) &&
         segments_.allocate(allocator, method_->segments()->size(), status) &&
         delegates_.allocate(allocator, method_->delegates()->size(), status) &&
         plans_.allocate(allocator, plans, status) && data_.allocate(allocator, operands, status) &&
         slots_.allocate(allocator, operands, status) && port_slots_.allocate(allocator, operands, status) &&
         operands_.allocate(allocator, most_operands, status) &&
         values_.allocate(allocator, most_values, status);
}

void Executor::index_segments() {
  std::byte* plan = plans_.data();
  Segment previous{};
  Segment* segment = segments_.begin();
  for (const fb::Segment* stored : *method_->segments()) {
    *segment = {0,
                0,
                0,
                0,
                previous.end_step,
                previous.end_step + static_cast<size_t>(stored->step_count()),
                previous.end_slot,
                previous.end_slot,
                previous.end_port_slot,
                previous.end_port_slot};
    for (const fb::Check* check : *stored->checks())
      segment->dimensions |= sizes_.dimensions_of(check->condition());
    for (size_t i = segment->first_step; i < segment->end_step; ++i) {
      const fb::Step& step = *at(method_->steps(), static_cast<int64_t>(i));
      steps_[i] = {nullptr, plan, data_.data() + segment->end_slot};
      plan += plan_bytes(step);
      for (const int size : *step.sizes()) segment->dimensions |= sizes_.dimensions_of(size);
      for (const int tensor : *step.inputs()) index_operand(tensor, *segment);
      for (const int tensor : *step.outputs()) index_operand(tensor, *segment);
    }
    previous = *segment++;
  }
}

void Executor::index_operand(int tensor, Segment& segment) {
  const size_t slot = segment.end_slot++;
  slots_[slot].buffer = -1;
  if (tensor < 0) return;
  const fb::Tensor& view = *at(method_->tensors(), tensor);
  const fb::Buffer& buffer = *at(method_->buffers(), view.buffer());
  slots_[slot].buffer = view.buffer();
  if (buffer.kind() != fb::BufferKind::Arena && buffer.kind() != fb::BufferKind::Weight)
    port_slots_[segment.end_port_slot++] = slot;
  segment.dimensions |= sizes_.dimensions_of(buffer.bytes()) | sizes_.dimensions_of(view.offset());
  for (const int size : *view.shape()) segment.dimensions |= sizes_.dimensions_of(size);
  for (const int size : *view.strides()) segment.dimensions |= sizes_.dimensions_of(size);
}

bool Executor::start_delegates(const ferrule_program& program, ferrule_instance_options options,
                               Status& status) {
  options.threads = pool_ != nullptr ? pool_->threads() : 1;
  options.should_stop = [](void* stop) { return static_cast<Stop*>(stop)->poll() ? 1 : 0; };
  options.stop_context = &stop_;
  for (size_t i = 0; i < steps_.size(); ++i) {
    const fb::Step& step = *at(method_->steps(), static_cast<int64_t>(i));
    if (step.kernel_as_Delegate() == nullptr) continue;
    const size_t index = step.kernel_as_Delegate()->index();
    Delegate& delegate = delegates_[index];
    steps_[i].plan = &delegate;
    if (delegate.backend() != nullptr) continue;
    const fb::DelegateInfo& info = *method_->delegates()->Get(static_cast<uint32_t>(index));
    const DelegateProgram* loaded = program.delegate(options.method, index, status);
    if (loaded == nullptr) return false;
    if (!delegate.init(*loaded, info, step, options, program.instance_allocator(), status))
      return blame(i, status);
  }
  return std::ranges::all_of(delegates_, [](const Delegate& each) { return each.backend() != nullptr; }) ||
         damaged(status, "a delegate has no step");
}

bool Executor::want_bounds() {
  const auto bound = [this](int size) { return std::max<int64_t>(sizes_.formula(size).max(), 0); };
  bool has_all_bounds = true;
  int index = 0;
  for (const fb::Buffer* buffer : *method_->buffers()) {
    const int64_t limit = sizes_.is_late(buffer->bytes()) ? kMostBytesForData : kInt64Max;
    const bool has_bound = bound(buffer->bytes()) < limit;
    if (is_in_arena(buffer->kind()) && has_bound) buffers_.want(index, bound(buffer->bytes()));
    has_all_bounds = has_all_bounds && has_bound;
    ++index;
  }

  std::fill(values_.begin(), values_.end(), 0);
  for (const fb::Step* step : *method_->steps()) {
    bool is_bounded = true;
    cpu::Operand* operand = operands_.begin();
    for (const auto* tensors : {step->inputs(), step->outputs()}) {
      for (const int tensor : *tensors) {
        *operand = operand_at_bounds(*method_, tensor);
        is_bounded = is_bounded && std::ranges::all_of(operand->extents(),
                                                       [](int64_t extent) { return extent <= kMaxElements; });
        ++operand;
      }
    }
    const cpu::Kernel* kernel = cpu::find_kernel(step->kernel_type());
    if (is_bounded && kernel != nullptr) buffers_.want_scratch(cpu::scratch_bytes(*kernel, setup(*step)));
    has_all_bounds = has_all_bounds && (is_bounded || kernel == nullptr || kernel->scratch_bytes == nullptr);
  }
  return has_all_bounds;
}

}  // namespace ferrule
