#include "backends/cpu/harness.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <type_traits>

#include "backends/cpu/run/panels.h"

namespace ferrule::cpu::test {
namespace {

template <class T>
double widen(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<double>(value);
  } else if constexpr (std::is_same_v<T, Bool>) {
    return value.byte;
  } else {
    return static_cast<float>(value);
  }
}

template <class T>
T narrow(double value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(value);
  } else if constexpr (std::is_same_v<T, Bool>) {
    return Bool(value != 0);
  } else {
    return T(static_cast<float>(value));
  }
}

ThreadPool* pool_of_three() {
  static const std::unique_ptr<ThreadPool> pool = [] {
    auto made = std::make_unique<ThreadPool>(platform::default_allocator());
    Status status;
    EXPECT_TRUE(made->start(3, status)) << status.message();
    return made;
  }();
  return pool.get();
}

Bytes garbage(int64_t size) {
  Bytes bytes;
  Status status;
  EXPECT_TRUE(bytes.allocate(platform::default_allocator(), static_cast<uint64_t>(size), status));
  std::memset(bytes.data(), 0xFF, bytes.size());
  return bytes;
}

}  // namespace

void for_each_index(const Shape& shape, const std::function<void(const Index&)>& body) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return;
  Index index(shape.size());
  for (;;) {
    body(index);
    size_t axis = shape.size();
    while (axis > 0 && ++index[axis - 1] == shape[axis - 1]) index[--axis] = 0;
    if (axis == 0) return;
  }
}

Tensor::Tensor(const Shape& shape, DType dtype) : dtype_(dtype), shape_(shape), strides_(shape.size()) {
  int64_t count = 1;
  for (size_t axis = shape.size(); axis-- > 0; count *= shape[axis]) strides_[axis] = count;
  const size_t bytes = static_cast<size_t>(count) * size_of(dtype);
  memory_ = std::make_shared<std::vector<std::byte>>(std::max<size_t>(bytes, 1), std::byte{0xFF});
}

Tensor Tensor::random(const Shape& shape, DType dtype, double low, double high) {
  // Seeded by the test's name, so that a test draws the same numbers alone and among the others.
  static std::mt19937 engine;
  static const ::testing::TestInfo* seeded_for = nullptr;
  if (const auto* test = ::testing::UnitTest::GetInstance()->current_test_info(); test != seeded_for) {
    seeded_for = test;
    const std::string name = test->name();
    std::seed_seq seed(name.begin(), name.end());
    engine.seed(seed);
  }
  Tensor tensor(shape, dtype);
  for_each_index(shape, [&](const Index& index) {
    const double value = low + (high - low) * static_cast<double>(engine()) * 0x1p-32;
    tensor.set(index, is_float(dtype) ? value : std::floor(value));
  });
  return tensor;
}

Tensor Tensor::of(const Shape& shape, const std::vector<double>& values, DType dtype) {
  Tensor tensor(shape, dtype);
  size_t next = 0;
  for_each_index(shape, [&](const Index& index) { tensor.set(index, values.at(next++)); });
  return tensor;
}

Tensor Tensor::transposed(const std::vector<size_t>& order) const {
  Tensor view = *this;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    view.shape_[axis] = shape_[order[axis]];
    view.strides_[axis] = strides_[order[axis]];
  }
  return view;
}

Tensor Tensor::sliced(size_t axis, int64_t start, int64_t count, int64_t step) const {
  Tensor view = *this;
  view.offset_ += start * strides_[axis];
  view.shape_[axis] = count;
  view.strides_[axis] *= step;
  return view;
}

Tensor Tensor::broadcast(const Shape& shape) const {
  Tensor view = *this;
  view.strides_.insert(view.strides_.begin(), shape.size() - shape_.size(), 0);
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] == 1) view.strides_[axis + shape.size() - shape_.size()] = 0;
  }
  view.shape_ = shape;
  return view;
}

Tensor Tensor::packed() const {
  int64_t rows = 1;
  for (size_t axis = 1; axis + 1 < shape_.size(); ++axis) rows *= shape_[axis];
  Tensor panels({shape_[0], ceil_div(shape_.back(), kPanelWidth), rows, kPanelWidth});
  pack_panels(operand(), data(), static_cast<float*>(panels.data()));
  return panels;
}

std::byte* Tensor::address(const Index& index) const {
  int64_t offset = offset_;
  const int64_t* stride = strides_.data();
  for (const int64_t position : index) offset += position * *stride++;
  return memory_->data() + offset * static_cast<int64_t>(size_of(dtype_));
}

double Tensor::get(const Index& index) const {
  double value = 0;
  visit_dtype(dtype_, [&]<class T>(T) { value = widen(*reinterpret_cast<const T*>(address(index))); });
  return value;
}

void Tensor::set(const Index& index, double value) const {
  visit_dtype(dtype_, [&]<class T>(T) { *reinterpret_cast<T*>(address(index)) = narrow<T>(value); });
}

Operand Tensor::operand() const {
  Operand operand{dtype_, shape_.size()};
  std::copy(shape_.begin(), shape_.end(), operand.shape);
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    operand.strides[axis] = shape_[axis] == 1 || operand.count() == 0 ? 0 : strides_[axis];
  }
  return operand;
}

void* Tensor::data() const {
  if (!present()) return nullptr;
  return operand().count() == 0 ? memory_->data() : address({});
}

void for_each_target(const std::function<void(const Target&)>& body) {
  Isa isa{};
  for (size_t i = 0; available_isa(i, isa); ++i) {
    for (const size_t threads : {1, 3}) {
      SCOPED_TRACE(std::string(name_of(isa)) + " on " + std::to_string(threads) + " threads");
      body({isa, threads, threads == 1 ? core_for(isa) : Core()});
    }
  }
}

std::string run_step(const Target& target, const fb::KernelUnion& kernel, const std::vector<Tensor>& inputs,
                     const std::vector<Tensor>& outputs, const std::vector<int64_t>& sizes) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(kernel.Pack(builder));
  std::vector<Operand> operands;
  std::vector<void*> data;
  for (const auto* tensors : {&inputs, &outputs}) {
    for (const Tensor& tensor : *tensors) {
      operands.push_back(tensor.operand());
      data.push_back(tensor.data());
    }
  }
  StepSetup step{flatbuffers::GetRoot<flatbuffers::Table>(builder.GetBufferPointer()),
                 std::span(operands).first(inputs.size()),
                 std::span(operands).subspan(inputs.size()),
                 sizes,
                 target.isa,
                 target.threads,
                 target.core};
  const Kernel* found = find_kernel(kernel.type);
  if (found == nullptr) return "no such kernel";

  const bool may_derive = found->derivation != nullptr && std::ssize(inputs) == found->input_count;
  const Derivation derivation = may_derive ? found->derivation(step) : Derivation();
  const Bytes derived = garbage(derivation.bytes);
  if (derivation.bytes > 0) {
    derivation.derive(step, derivation.variant, data[derivation.input], derived.data());
    step.derived = {derived.data(), derivation.bytes, derivation.variant};
  }
  const Bytes plan = garbage(static_cast<int64_t>(found->plan_bytes));
  Status status;
  const Execute execute = prepare_step(*found, step, plan.data(), status);
  if (execute == nullptr) return std::string(status.message());
  const Bytes scratch = garbage(scratch_bytes(*found, step));
  std::fill(operands.begin(), operands.end(), Operand{});
  const StepCall call{data.data(), scratch.data(), target.threads > 1 ? pool_of_three() : nullptr, &status};
  return execute(plan.data(), call) ? "" : std::string(status.message());
}

::testing::AssertionResult matches(const Tensor& got, const std::function<double(const Index&)>& expected,
                                   double tolerance) {
  ::testing::AssertionResult result = ::testing::AssertionSuccess();
  for_each_index(got.shape(), [&](const Index& index) {
    const double want = expected(index);
    const double have = got.get(index);
    const bool agrees = std::isfinite(want) ? std::abs(have - want) <= tolerance * (1 + std::abs(want))
                                            : have == want || (std::isnan(have) && std::isnan(want));
    if (agrees || !result) return;
    result = ::testing::AssertionFailure()
             << "at " << ::testing::PrintToString(index) << " of " << ::testing::PrintToString(got.shape())
             << ": got " << have << ", expected " << want;
  });
  return result;
}

}  // namespace ferrule::cpu::test
