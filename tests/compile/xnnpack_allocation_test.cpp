#include <new>

#include "backends/xnnpack/compile/xnnpack_compiler.h"
#include "base/limits.h"
#include "ferrule/backends.h"
#include "runtime/backend.h"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

/// Two convolutions, so that XNNPACK has a value between them to find memory for.
std::vector<std::byte> two_delegated_convolutions() {
  Model model;
  ir::Conv op;
  op.windows.assign(2, ir::Window{3});
  ir::Value x = model.input("x", {1, 8, 16, 16});
  for (int layer = 0; layer < 2; ++layer) x = ir::conv(x, model.noise({8, 8, 3, 3}), {}, op);
  model.output(x);
  GraphOptions options;
  options.placement.preferred.push_back(xnnpack::make_compiler());
  Draft draft;
  add_method(model.finish(), options, draft);
  EXPECT_EQ(draft.methods.front()->delegates.size(), 1);
  return write_to_bytes(std::move(draft));
}

struct Rations {
  int until_failure = 0;
  int held = 0;
};

ferrule_allocator rationed_allocator(Rations& rations) {
  const auto allocate = [](void* context, size_t bytes, size_t /*alignment*/) -> void* {
    auto& left = *static_cast<Rations*>(context);
    if (left.until_failure-- == 0) return nullptr;
    ++left.held;
    return operator new (bytes, std::align_val_t{kAlignment});
  };
  const auto release = [](void* context, void* memory, size_t /*bytes*/) {
    --static_cast<Rations*>(context)->held;
    operator delete (memory, std::align_val_t{kAlignment});
  };
  return {allocate, release, &rations};
}

TEST(Xnnpack, EachFailureOfTheCallersAllocatorIsAnErrorAndLeaksNothing) {
  ferrule_load_options options{sizeof(options)};
  options.backends = ferrule_builtin_backends(&options.backend_count);
  for (const ferrule_backend* backend : std::span(options.backends, options.backend_count)) {
    if (Status status; std::string_view(backend->name()) == "xnnpack" && !backend->probe(status))
      GTEST_SKIP() << "this build has no XNNPACK";
  }
  const std::vector<std::byte> file = two_delegated_convolutions();
  const std::vector<ir::Tensor> inputs{noise({1, 8, 16, 16})};
  int failures = 0;
  for (bool failed = true; failed; failures += failed ? 1 : 0) {
    Rations rations{failures};
    const ferrule_allocator allocator = rationed_allocator(rations);
    options.allocator = &allocator;
    const std::string error = error_of([&] {
      Instance instance(Program::load_memory(file, &options));
      call(instance, inputs);
    });
    failed = rations.until_failure < 0;
    if (failed) {
      EXPECT_THAT(error, ::testing::HasSubstr("out of memory")) << "allocation " << failures;
    } else {
      EXPECT_EQ(error, "");
    }
    EXPECT_EQ(rations.held, 0) << "allocation " << failures;
  }
  EXPECT_GT(failures, 20);
}

}  // namespace
}  // namespace ferrule::test
