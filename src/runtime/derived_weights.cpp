#include "runtime/derived_weights.h"

#include <algorithm>
#include <functional>
#include <tuple>

namespace ferrule {
namespace {

/// No kernel that derives weights has more.
constexpr size_t kMostOperands = 8;
/// A file cannot make a load take more than this many times its weights.
constexpr int64_t kMostGrowth = 8;

/// A step at its bounds, and what its kernel would derive.
class DerivingStep {
 public:
  DerivingStep(const File& file, const fb::Method& method, const fb::Step& step, cpu::Isa isa) {
    const cpu::Kernel* kernel = cpu::find_kernel(step.kernel_type());
    const size_t inputs = step.inputs()->size();
    if (kernel == nullptr || kernel->derivation == nullptr ||
        std::cmp_not_equal(inputs, kernel->input_count) || step.outputs()->size() != 1 ||
        inputs >= kMostOperands) {
      return;
    }
    for (size_t i = 0; i < inputs; ++i) {
      const int tensor = step.inputs()->Get(static_cast<uint32_t>(i));
      operands_[i] = operand_at_bounds(method, tensor);
      weights_[i] = tensor >= 0 ? find_whole_weight(file, method, *at(method.tensors(), tensor), operands_[i])
                                : nullptr;
    }
    operands_[inputs] = operand_at_bounds(method, step.outputs()->Get(0));
    setup_ = {step.kernel(), {operands_, inputs}, {operands_ + inputs, 1}, {}, isa};
    derivation_ = kernel->derivation(setup_);
  }
  DerivingStep(const DerivingStep&) = delete;
  DerivingStep& operator=(const DerivingStep&) = delete;

  const cpu::Derivation& derivation() const { return derivation_; }
  /// Null if it derives nothing.
  const void* source() const { return derivation_.bytes > 0 ? weights_[derivation_.input] : nullptr; }
  void derive(void* memory) const { derivation_.derive(setup_, derivation_.variant, source(), memory); }

 private:
  /// If the tensor is always a whole weight in row-major order: its address.
  static const void* find_whole_weight(const File& file, const fb::Method& method, const fb::Tensor& view,
                                       cpu::Operand whole) {
    const auto constant = [&](int size) {
      const fb::Size& formula = *at(method.sizes(), size);
      return formula.op() == fb::SizeOp::Constant ? formula.min() : -1;
    };
    const fb::Buffer& buffer = *at(method.buffers(), view.buffer());
    if (buffer.kind() != fb::BufferKind::Weight || constant(view.offset()) != 0) return nullptr;
    for (uint32_t axis = 0; axis < whole.rank; ++axis) {
      if (constant(view.shape()->Get(axis)) != whole.shape[axis]) return nullptr;
      whole.strides[axis] = constant(view.strides()->Get(axis));
    }
    const std::span<const std::byte> bytes = file.weight(buffer.index());
    if (!whole.is_dense() || std::cmp_greater(whole.count(), bytes.size() / size_of(whole.dtype)))
      return nullptr;
    return bytes.data();
  }

  cpu::Operand operands_[kMostOperands];
  const void* weights_[kMostOperands] = {};
  cpu::StepSetup setup_;
  cpu::Derivation derivation_;
};

struct Wish {
  const fb::Method* method;
  const fb::Step* step;
  const void* source;
  cpu::Derivation derivation;
  /// Into the derived memory, or -1 if it gets none.
  int64_t offset;

  auto key() const {
    return std::tuple(reinterpret_cast<uintptr_t>(source), derivation.variant, derivation.bytes,
                      derivation.form);
  }
};

template <class Visit>
void for_each_wish(const File& file, const fb::Method* method, cpu::Isa isa, const Visit& visit) {
  if (method == nullptr) return;
  for (const fb::Step* step : *method->steps()) {
    const cpu::Kernel* kernel = cpu::find_kernel(step->kernel_type());
    if (kernel == nullptr || kernel->derivation == nullptr) continue;
    const DerivingStep deriving(file, *method, *step, isa);
    if (deriving.source() != nullptr) visit(Wish{method, step, deriving.source(), deriving.derivation(), -1});
  }
  for_each_wish(file, method->packed(), isa, visit);
}

}  // namespace

bool DerivedWeights::derive(const File& file, cpu::Isa isa, const Allocator& allocator, Status& status) {
  const auto for_all = [&](const auto& visit) {
    for (const fb::Method* method : *file.metadata->methods()) for_each_wish(file, method, isa, visit);
  };
  size_t count = 0;
  for_all([&](const Wish& /*wish*/) { ++count; });
  if (count == 0) return true;
  Array<Wish> wishes;
  if (!wishes.allocate(allocator, count, status) || !entries_.allocate(allocator, count, status))
    return false;
  count = 0;
  for_all([&](const Wish& wish) { wishes[count++] = wish; });

  // Steps that would derive the same share it.
  std::ranges::sort(wishes, {}, &Wish::key);
  const auto repeats = [&](size_t i) { return i > 0 && wishes[i].key() == wishes[i - 1].key(); };
  const int64_t most =
      saturating_mul(std::ssize(file.weights), file.widened != nullptr ? 2 * kMostGrowth : kMostGrowth);
  int64_t total = 0;
  for (size_t i = 0; i < count; ++i) {
    if (repeats(i)) {
      wishes[i].offset = wishes[i - 1].offset;
    } else if (wishes[i].derivation.bytes <= most - total) {
      wishes[i].offset = total;
      total += round_up(wishes[i].derivation.bytes, kAlignment);
    }
  }
  if (!memory_.allocate(allocator, static_cast<uint64_t>(total), status)) return false;
  for (size_t i = 0; i < count; ++i) {
    const Wish& wish = wishes[i];
    entries_[i].step = wish.step;
    if (wish.offset < 0) continue;
    entries_[i].derived = {memory_.data() + wish.offset, wish.derivation.bytes, wish.derivation.variant};
    if (!repeats(i)) DerivingStep(file, *wish.method, *wish.step, isa).derive(memory_.data() + wish.offset);
  }
  std::ranges::sort(entries_, std::less(), &Entry::step);
  return true;
}

cpu::Derived DerivedWeights::find(const fb::Step& step) const {
  const Entry* found = std::ranges::lower_bound(entries_, &step, std::less(), &Entry::step);
  return found != entries_.end() && found->step == &step ? found->derived : cpu::Derived();
}

cpu::Operand operand_at_bounds(const fb::Method& method, int tensor) {
  cpu::Operand operand;
  if (tensor < 0) return operand;
  const fb::Tensor& view = *at(method.tensors(), tensor);
  operand.dtype = DType{view.dtype()};
  for (const int size : *view.shape())
    operand.shape[operand.rank++] = std::max<int64_t>(at(method.sizes(), size)->max(), 0);
  return operand;
}

}  // namespace ferrule
