// The real-time promise of runtime.h.
#include "support/real_time.h"

#include <unistd.h>

#include <cfenv>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <nlohmann/json.hpp>

#include "ferrule/compiler.hpp"
#include "platform/float_mode.h"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

using namespace ir;

TEST(RealTime, TheWatchSeesEachKindOfHazard) {
  std::mutex mutex;
  EXPECT_EQ(count_hazards([] {}), Hazards{});
  EXPECT_EQ(count_hazards([] { static_cast<void>(std::vector<int>(10)); }), Hazards{.allocations = 2});
  EXPECT_EQ(count_hazards([&] { const std::lock_guard lock(mutex); }), Hazards{.locks = 1});
  EXPECT_EQ(count_hazards([] { getppid(); }), Hazards{.system_calls = kIsEmulated ? 0 : 1});
}

/// All that the promise covers, on an instance that has never been called. Returns how many functions did not
/// answer as they should.
int exercise(ferrule_instance* instance, const std::vector<std::vector<ferrule_tensor>>& calls, size_t states,
             std::span<std::byte> room) {
  int surprises = 0;
  ferrule_status status;
  const auto expect = [&](ferrule_code code, bool succeeds = true) {
    surprises += (code == FERRULE_OK) != succeeds ? 1 : 0;
  };
  for (const std::vector<ferrule_tensor>& inputs : calls) {
    ferrule_tensor value{};
    expect(ferrule_instance_run(instance, inputs.data(), inputs.size(), nullptr, 0, &status));
    expect(ferrule_instance_output(instance, 0, &value, &status));
    expect(ferrule_instance_prepare(instance, inputs.data(), inputs.size(), &status));
    expect(ferrule_instance_run(instance, inputs.data(), inputs.size() - 1, nullptr, 0, &status), false);
    for (size_t i = 0; i < states; ++i) {
      expect(ferrule_instance_get_state(instance, i, &value, &status));
      expect(ferrule_instance_set_state(instance, i, &value, &status));
      value.dtype = FERRULE_UINT16;
      expect(ferrule_instance_set_state(instance, i, &value, &status), false);
    }
    size_t saved = 0;
    expect(ferrule_instance_save_state(instance, room.data(), room.size(), &saved, &status));
    expect(ferrule_instance_reset(instance, &status));
    for (size_t i = 0; i < states; ++i) expect(ferrule_instance_get_state(instance, i, &value, &status));
    expect(ferrule_instance_restore_state(instance, room.data(), saved - 1, &status), false);
    expect(ferrule_instance_restore_state(instance, room.data(), saved, &status));
    for (int repeat = 0; repeat < 3; ++repeat)
      expect(ferrule_instance_run(instance, inputs.data(), inputs.size(), nullptr, 0, &status));
  }
  return surprises;
}

void expect_no_hazards(const Program& program, const std::vector<std::vector<Tensor>>& calls) {
  std::vector<std::vector<ferrule_tensor>> views;
  for (const std::vector<Tensor>& inputs : calls)
    std::ranges::transform(inputs, std::back_inserter(views.emplace_back()), view_of);
  Instance instance(program);
  EXPECT_TRUE(instance.is_real_time());
  std::vector<std::byte> room(ferrule_instance_max_saved_bytes(instance.get()));
  const size_t states = program.ports(FERRULE_STATE).size();
  int surprises = -1;
  EXPECT_EQ(count_hazards([&] { surprises = exercise(instance.get(), views, states, room); }), Hazards{});
  EXPECT_EQ(surprises, 0);
}

TEST(RealTime, HoldsForEachWayOfUpdatingStateAsTheBlockSizeChanges) {
  Model model;
  const Size block = model.dimension("block", {0, 50});
  const Value x = model.input("x", {1, 4, block});
  const Value row = model.input("row", {1}, DType::kInt64);
  const Value history = model.input("history", {1, 4, 6});
  const Value cache = model.input("cache", {1, 4, model.dimension("past", {0, 1000})});
  const Value table = model.input("table", {8, 4});
  const Value total = model.input("total", {4});
  const Value window = concat({history, x}, 2);
  const Value sums = reduce(ReduceKind::kSum, window, {0, 2}, false);
  model.output(sums + total);
  model.state(history, slice(window, 2, block, 6));
  model.state(cache, concat({cache, x}, 2));
  model.state(table, scatter(table, unsqueeze(sums, {0}), {row}));
  model.state(total, total + sums);
  std::vector<std::vector<Tensor>> calls;
  for (const int64_t length : {1, 50, 0, 7, 49, 50})
    calls.push_back({noise({1, 4, length}), integers({length % 8})});
  expect_no_hazards(model.compile(), calls);
}

Tensor sample_input(const nlohmann::json& port) {
  const auto shape = port["shape"].get<std::vector<int64_t>>();
  if (!port.contains("value")) return noise(shape);
  const DType dtype = port["dtype"] == "int64" ? DType::kInt64 : DType::kFloat32;
  return Tensor::from_reals({port["value"].get<double>()}, {}, dtype).broadcast(shape).dense();
}

TEST(RealTime, HoldsForEveryStreamingModel) {
  const char* folder = std::getenv("FERRULE_MODELS");
  if (folder == nullptr) GTEST_SKIP() << "FERRULE_MODELS is not set";
  int models = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const auto description = nlohmann::json::parse(std::ifstream(entry.path() / "case.json"), nullptr, false);
    if (!description.is_object() || (description["group"] != "streaming" && description["group"] != "tiny"))
      continue;
    SCOPED_TRACE(entry.path().filename().string());
    CompileOptions options;
    for (const auto& port : description["inputs"].items()) {
      const auto shape = port.value()["shape"].get<std::vector<int64_t>>();
      options.shapes[port.key()] = {shape.begin(), shape.end()};
    }
    for (const auto& pair : description["state"].items())
      options.state.emplace_back(pair.key(), pair.value());
    const Program program = compile(entry.path() / description["model"].get<std::string>(), options);
    std::vector<Tensor> inputs;
    for (const ferrule_port& port : program.ports(FERRULE_INPUT))
      inputs.push_back(sample_input(description["inputs"][port.name]));
    expect_no_hazards(program, {inputs, inputs});
    ++models;
  }
  EXPECT_GT(models, 0);
}

TEST(RealTime, HoldsForAStreamedModelAsTheBlockSizeChanges) {
  const char* folder = std::getenv("FERRULE_MODELS");
  if (folder == nullptr) GTEST_SKIP() << "FERRULE_MODELS is not set";
  CompileOptions options;
  options.stream["input"] = 2;
  options.dims["block"] = {0, 2048};
  const Program program =
      compile(std::filesystem::path(folder) / "nafx" / "steerable-nafx-libtorch-dynamic.onnx", options);
  std::vector<std::vector<Tensor>> calls;
  // Together they take the longest history round its buffer.
  for (const int64_t length : {64, 0, 2048, 1, 2047, 333, 2048}) calls.push_back({noise({1, 1, length})});
  expect_no_hazards(program, calls);
}

Program wide_program(int64_t most_rows) {
  Model model;
  const Value x = model.input("x", {model.dimension("rows", {1, most_rows}), 1});
  model.output(reduce(ReduceKind::kSum, softmax(x * model.noise({1024}), 1), {0}, false));
  return model.compile();
}

TEST(RealTime, AnInstanceSaysWhetherItQualifies) {
  Instance bounded(wide_program(4));
  EXPECT_TRUE(bounded.is_real_time());
  bounded.observe([](void*, const ferrule_step_event*) {}, nullptr);
  EXPECT_FALSE(bounded.is_real_time());
  EXPECT_FALSE(Instance(wide_program(4), {.threads = 2}).is_real_time());
  EXPECT_FALSE(Instance(wide_program(kInt64Max)).is_real_time());
}

size_t locked_kilobytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmLck:";) {
  }
  size_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes;
}

TEST(RealTime, PagesAreInMemoryBeforeTheFirstCall) {
  // An arena this large gets fresh pages from the system, whatever the heap holds.
  constexpr int64_t kRows = 8192;
  const Program original = wide_program(kRows);
  const Tensor x = noise({kRows, 1});
  const ferrule_tensor input = view_of(x);
  const auto faults_with = [&](ferrule_paging paging) {
    const ferrule_load_options options{.struct_size = sizeof(options), .paging = paging};
    Instance instance(Program::load_memory(original.bytes(), &options));
    long faults = 0;
    bool succeeded = false;
    count_hazards([&] { succeeded = instance.try_run({&input, 1}); }, &faults);
    EXPECT_TRUE(succeeded);
    return faults;
  };
  // The C library's own pages are beyond the promise.
  constexpr long kFewFaults = 8;
  EXPECT_GT(faults_with(FERRULE_LAZY_PAGES), kFewFaults);
  EXPECT_LE(faults_with(FERRULE_TOUCH_PAGES), kFewFaults);
}

TEST(RealTime, LockedPagesAreUnlockedWithTheirOwner) {
  const Program original = wide_program(64);
  const ferrule_load_options options{.struct_size = sizeof(options), .paging = FERRULE_LOCK_PAGES};
  std::optional<Program> program;
  const std::string refusal = error_of([&] { program = Program::load_memory(original.bytes(), &options); });
  if (!program) {
    EXPECT_THAT(refusal, ::testing::HasSubstr("ulimit -l"));
    GTEST_SKIP() << refusal;
  }
  const size_t before = locked_kilobytes();
  {
    Instance instance(*program);
    EXPECT_GE((locked_kilobytes() - before) * 1024, instance.arena_bytes());
    Instance reference(original);
    EXPECT_EQ(call(instance, {noise({64, 1})}), call(reference, {noise({64, 1})}));
  }
  EXPECT_EQ(locked_kilobytes(), before);
}

TEST(RealTime, DenormalsAreFlushedOnEveryThreadAndTheCallersModeComesBack) {
  constexpr int64_t kCount = 1 << 20;
  Model model;
  const Value x = model.input("x", {kCount});
  model.output(x * model.input("scale", {}));
  const Program program = model.compile();
  const std::vector<Tensor> inputs{Tensor::from_reals({0x1p-120}, {}).broadcast({kCount}).dense(),
                                   Tensor::from_reals({0x1p-10}, {})};
  std::fesetround(FE_UPWARD);
  for (const size_t threads : {1, 2}) {
    for (const bool keeps : {false, true}) {
      Instance instance(program, {.threads = threads, .keep_denormals = keeps});
      const ferrule_tensor views[] = {view_of(inputs[0]), view_of(inputs[1])};
      const uint32_t mode = platform::FloatMode::current();
      const bool answers_rightly = !instance.try_run({views, 1}) && instance.try_run(views);
      const uint32_t mode_after = platform::FloatMode::current();
      EXPECT_TRUE(answers_rightly);
      EXPECT_EQ(mode_after, mode);
      EXPECT_EQ(std::ranges::count(elements<float>(instance.output(0)), keeps ? 0x1p-130F : 0.0F), kCount);
    }
  }
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace ferrule::test
