#include "kernels/timed_step.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <random>
#include <string>

#include "kernels/peak.h"

namespace ferrule::cpu::bench {
namespace {

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// A prepared step with its memory.
class ReadyStep {
 public:
  [[nodiscard]] bool prepare(const TimedStep& step, Isa isa, const Core& core, Status& status) {
    attributes_.Finish(step.kernel.Pack(attributes_));
    const StepSetup setup{flatbuffers::GetRoot<flatbuffers::Table>(attributes_.GetBufferPointer()),
                          step.inputs,
                          {&step.output, 1},
                          step.sizes,
                          isa,
                          1,
                          core};
    const Kernel& kernel = *find_kernel(step.kernel.type);
    if (!plan_.allocate(platform::default_allocator(), kernel.plan_bytes, status) ||
        !scratch_.allocate(platform::default_allocator(), static_cast<uint64_t>(scratch_bytes(kernel, setup)),
                           status)) {
      return false;
    }
    for (const Operand& input : step.inputs) {
      if (!add_noise(input, status)) return false;
    }
    if (!add_noise(step.output, status)) return false;
    if (step.has_cold_weights && !copy_weights(status)) return false;
    call_ = {data_.data(), scratch_.data(), nullptr, &status};
    execute_ = prepare_step(kernel, setup, plan_.data(), status);
    return execute_ != nullptr;
  }

  double seconds_per_call(int64_t calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < calls; ++i) {
      if (!weight_copies_.empty()) data_[1] = weight_copies_[next_copy_++ % weight_copies_.size()].data();
      execute_(plan_.data(), call_);
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
           static_cast<double>(calls);
  }

 private:
  bool copy_weights(Status& status) {
    constexpr size_t kMoreThanCaches = size_t{96} << 20;
    const Bytes& weights = buffers_[1];
    weight_copies_.resize(kMoreThanCaches / weights.size() + 1);
    for (Bytes& copy : weight_copies_) {
      if (!copy.allocate(platform::default_allocator(), weights.size(), status)) return false;
      std::copy_n(weights.data(), weights.size(), copy.data());
    }
    return true;
  }

  bool add_noise(const Operand& operand, Status& status) {
    data_.push_back(nullptr);
    if (!operand.present()) return true;
    int64_t floats = 1;
    for (size_t axis = 0; axis < operand.rank; ++axis)
      floats += (operand.shape[axis] - 1) * operand.strides[axis];
    Bytes& buffer = buffers_.emplace_back();
    if (!buffer.allocate(platform::default_allocator(), static_cast<uint64_t>(floats) * sizeof(float),
                         status))
      return false;
    data_.back() = buffer.data();
    std::generate_n(static_cast<float*>(data_.back()), floats, [&] { return noise_(engine_); });
    return true;
  }

  flatbuffers::FlatBufferBuilder attributes_;
  Bytes plan_;
  Bytes scratch_;
  std::vector<Bytes> buffers_;
  std::vector<Bytes> weight_copies_;
  size_t next_copy_ = 0;
  std::vector<void*> data_;
  std::minstd_rand engine_;
  std::uniform_real_distribution<float> noise_{-1, 1};
  StepCall call_;
  Execute execute_ = nullptr;
};

}  // namespace

Operand dense(const std::vector<int64_t>& shape) {
  Operand operand{DType::kFloat32, shape.size()};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    operand.shape[axis] = shape[axis];
    operand.strides[axis] = shape[axis] == 1 ? 0 : stride;
  }
  return operand;
}

void time_step(benchmark::State& state, const TimedStep& step) {
  constexpr double kRoundSeconds = 1e-3;
  Status status;
  Isa isa{};
  Core core;
  ReadyStep ready;
  if (!choose_isa(std::getenv("FERRULE_ISA"), isa, core, status) || !ready.prepare(step, isa, core, status)) {
    state.SkipWithError(std::string(status.message()).c_str());
    return;
  }
  ready.seconds_per_call(1);
  const auto calls = static_cast<int64_t>(kRoundSeconds / ready.seconds_per_call(1)) + 1;
  std::vector<double> speeds;
  std::vector<double> peaks;
  std::vector<double> shares;
  while (state.KeepRunning()) {
    const double before = measure_peak(isa);
    const double seconds = ready.seconds_per_call(calls);
    state.SetIterationTime(seconds);
    speeds.push_back(step.flops / seconds);
    // A measurement that was interrupted is too low, and would flatter the kernel.
    peaks.push_back(std::max(before, measure_peak(isa)));
    shares.push_back(speeds.back() / peaks.back());
  }
  state.counters["GFLOP/s"] = median(speeds) / 1e9;
  state.counters["peak"] = median(peaks) / 1e9;
  state.counters["share %"] = 100 * median(shares);
  state.SetLabel(name_of(isa));
}

}  // namespace ferrule::cpu::bench
