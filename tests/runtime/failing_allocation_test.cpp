// Fails each allocation in turn, while each file of tests/format1 loads and makes its recorded calls.
#include <sys/socket.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "ferrule/backends.h"
#include "ferrule/kernel.h"
#include "import/pt2/archive.h"
#include "options/npy_reader.h"
#include "platform/line.h"
#include "runtime/backend.h"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

/// Fails the allocation with a given number, and counts what is held.
struct FailingAllocator {
  std::atomic<int> until_failure;
  std::atomic<int> held = 0;

  ferrule_allocator functions() {
    const auto allocate = [](void* context, size_t bytes, size_t alignment) -> void* {
      auto& self = *static_cast<FailingAllocator*>(context);
      if (self.until_failure-- == 0) return nullptr;
      ++self.held;
      return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
    };
    const auto release = [](void* context, void* memory, size_t /*bytes*/) {
      --static_cast<FailingAllocator*>(context)->held;
      std::free(memory);
    };
    return {allocate, release, this};
  }
};

/// A worker on a thread, at the other end of a pair of sockets.
class ThreadWorker {
 public:
  explicit ThreadWorker(const ferrule_load_options& load) {
    int ends[2] = {};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    near_.adopt_socket(ends[0]);
    thread_ = std::thread([load, far_end = ends[1]] {
      platform::Line line;
      line.adopt_socket(far_end);
      const ferrule_transport transport = line.transport();
      const ferrule_worker_options options{.struct_size = sizeof(options), .load = &load, .is_connection = 1};
      ferrule_worker_serve(&transport, &options, nullptr);
    });
  }

  ~ThreadWorker() {
    near_.close();
    thread_.join();
  }

  const ferrule_transport* transport() const { return &transport_; }

 private:
  platform::Line near_;
  ferrule_transport transport_ = near_.transport();
  std::thread thread_;
};

const char* write_zeros(void* /*context*/, const ferrule_kernel_call* call) {
  for (const ferrule_kernel_output& y : std::span(call->outputs, call->output_count)) {
    const size_t count = element_count({nullptr, y.dtype, y.rank, y.shape, nullptr});
    std::fill_n(static_cast<char*>(y.data), count * ferrule_dtype_size(y.dtype), 0);
  }
  return nullptr;
}

class KeptFile : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    size_t count = 0;
    const ferrule_backend* const* builtin = ferrule_builtin_backends(&count);
    backends_.assign(builtin, builtin + count);
    detail::call(ferrule_kernel_backend_create, "acme::scale", write_zeros, nullptr, nullptr,
                 &backends_.emplace_back());
    for (const ferrule_backend* backend : backends_) {
      if (Status status; GetParam().starts_with(backend->name()) && !backend->probe(status))
        GTEST_SKIP() << status.message();
    }
  }
  void TearDown() override { ferrule_kernel_backend_destroy(backends_.back()); }

  /// The bytes of every output of every call, and of the state at the end.
  std::string run_all(const ferrule_allocator* allocator) {
    ferrule_load_options load{sizeof(load)};
    load.backends = backends_.data();
    load.backend_count = backends_.size();
    const ThreadWorker worker(load);
    load.allocator = allocator;
    const Program program = Program::load(path_ + ".fer", &load);
    const std::vector<std::byte> name = recorded("method").bytes;
    const size_t method = program.find_method({reinterpret_cast<const char*>(name.data()), name.size()});
    Instance instance(program, {.method = method, .threads = 2, .transport = worker.transport()});
    if (instance.fallback_reason() != nullptr && allocator != nullptr &&
        fallback_reason_ != instance.fallback_reason())
      throw Error(instance.fallback_reason(), FERRULE_OUT_OF_MEMORY);
    if (instance.fallback_reason() != nullptr) fallback_reason_ = instance.fallback_reason();

    std::string results;
    for (int call = 1; call <= static_cast<int>(recorded("calls").bytes.at(0)); ++call) {
      std::vector<ConstantInput> arrays;
      std::vector<ferrule_tensor> inputs;
      for (const ferrule_port& port : program.ports(FERRULE_INPUT, method)) {
        const ConstantInput& x = arrays.emplace_back(recorded(fmt::format("{}/input/{}", call, port.name)));
        inputs.push_back({x.bytes.data(), x.dtype, x.shape.size(), x.shape.data(), nullptr});
      }
      instance.run(inputs);
      for (size_t i = 0; i < program.ports(FERRULE_OUTPUT, method).size(); ++i) {
        const ferrule_tensor y = instance.output(i);
        results.append(static_cast<const char*>(y.data), element_count(y) * ferrule_dtype_size(y.dtype));
      }
    }
    const std::vector<std::byte> saved = instance.save_state();
    instance.restore_state(saved);
    return results.append(reinterpret_cast<const char*>(saved.data()), saved.size());
  }

 private:
  ConstantInput recorded(const std::string& key) { return parse_npy(record_.read(key + ".npy").bytes); }

  std::string path_ = FERRULE_FORMAT_FILES "/" + GetParam();
  pt2::Archive record_{SourceFile::map(path_ + ".npz")};
  std::vector<const ferrule_backend*> backends_;
  /// Of the run with enough memory.
  std::string fallback_reason_;
};

TEST_P(KeptFile, EachFailedAllocationIsAnErrorAndLeaksNothing) {
  const std::string expected = run_all(nullptr);
  int failures = 0;
  for (bool failed = true; failed; failures += failed ? 1 : 0) {
    FailingAllocator allocator{failures};
    const ferrule_allocator functions = allocator.functions();
    const std::string error = error_of([&] { EXPECT_EQ(run_all(&functions), expected); });
    failed = allocator.until_failure < 0;
    EXPECT_THAT(error, ::testing::MatchesRegex(failed ? ".*out of memory.*" : ""))
        << "allocation " << failures;
    EXPECT_EQ(allocator.held, 0) << "allocation " << failures;
  }
  EXPECT_GT(failures, 15);
}

std::vector<std::string> kept_names() {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator(FERRULE_FORMAT_FILES)) {
    if (file.path().extension() == ".fer") names.push_back(file.path().stem());
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(Allocation, KeptFile, ::testing::ValuesIn(kept_names()),
                         [](const auto& each) { return each.param; });

TEST(Allocation, AnInstanceGoesOnAfterAFailure) {
  Model model;
  const ir::Value x = model.input("x", {model.dimension("n")});
  const ir::Value seen = model.input("seen", {model.dimension("past")});
  model.state(seen, ir::concat({seen, x}, 0));
  model.output(ir::concat({exp(seen), x}, 0));
  const Program original = model.compile();
  Instance reference(original);
  FailingAllocator allocator{-1};
  const ferrule_allocator functions = allocator.functions();
  const ferrule_load_options options{sizeof(options), &functions};
  Instance instance(Program::load_memory(original.bytes(), &options));
  int failures = 0;
  for (int64_t length = 10; length < 10'000; length *= 3) {
    const std::vector<ir::Tensor> inputs{noise({length})};
    const std::vector<double> expected = call(reference, inputs);
    for (int passing = 0; true; ++passing, ++failures) {
      allocator.until_failure = passing;
      if (error_of([&] { EXPECT_EQ(call(instance, inputs), expected); }).empty()) break;
    }
  }
  EXPECT_GT(failures, 6);
}

}  // namespace
}  // namespace ferrule::test
