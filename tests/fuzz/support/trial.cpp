#include "support/trial.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include "base/checked.h"
#include "base/text.h"
#include "ferrule/backends.h"
#include "ferrule/kernel.h"
#include "ferrule/remote.h"
#include "ferrule/runners.hpp"
#include "format/header.h"
#include "tools/array.h"

namespace ferrule::fuzz {
namespace {

constexpr size_t kMostInputBytes = 1 << 18;

/// What the C++ interface promises of each error.
void check_error(const Error& error) {
  for (std::string_view rest = error.what(); !rest.empty();) {
    const size_t length = rest.front() == '\n' ? 1 : printable_prefix(rest);
    require(length > 0, "a message is not printable");
    rest.remove_prefix(length);
  }
}

template <class Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    check_error(error);
  }
}

const char* fill_with_zeros(void* /*context*/, const ferrule_kernel_call* call) {
  for (const ferrule_tensor& input : std::span(call->inputs, call->input_count)) {
    if (input.data != nullptr) tools::Array::copy_of(input);
  }
  for (const ferrule_kernel_output& output : std::span(call->outputs, call->output_count)) {
    std::fill_n(static_cast<char*>(output.data), tools::byte_count(output.dtype, {output.shape, output.rank}),
                0);
  }
  return nullptr;
}

std::vector<const ferrule_backend*> known_backends() {
  size_t count = 0;
  const ferrule_backend* const* builtin = ferrule_builtin_backends(&count);
  std::vector<const ferrule_backend*> backends(builtin, builtin + count);
  detail::call(ferrule_kernel_backend_create, "acme::scale", fill_with_zeros, nullptr, nullptr,
               &backends.emplace_back());
  return backends;
}

/// With `size` where one varies. Nothing if it would be large.
std::optional<tools::Array> input_for(const ferrule_port& port, int64_t size) {
  tools::Shape shape(port.shape, port.shape + port.rank);
  for (size_t axis = 0; axis < port.rank; ++axis) {
    if (shape[axis] >= 0) continue;
    shape[axis] = std::max(port.min_shape[axis],
                           port.max_shape[axis] < 0 ? size : std::min(size, port.max_shape[axis]));
  }
  if (tools::byte_count(port.dtype, shape) > kMostInputBytes) return std::nullopt;
  tools::Array array = tools::Array::zeros(port.dtype, shape);
  // Small integers serve as indices and lengths, and a bool is 0 or 1.
  const size_t width = ferrule_dtype_size(port.dtype);
  for (size_t i = 0; i < array.count(); ++i) {
    const auto real = static_cast<float>(i % 7) - 2.5F;
    array.bytes[i * width] = static_cast<std::byte>(port.dtype == FERRULE_BOOL ? (i + 1) % 2 : (i + 1) % 3);
    if (port.dtype == FERRULE_FLOAT32) std::memcpy(&array.bytes[i * width], &real, width);
  }
  return array;
}

std::optional<std::vector<tools::Array>> inputs_for(const Program& program, size_t method, int64_t size) {
  std::vector<tools::Array> inputs;
  for (const ferrule_port& port : program.ports(FERRULE_INPUT, method)) {
    std::optional<tools::Array> input = input_for(port, size);
    if (!input) return std::nullopt;
    inputs.push_back(std::move(*input));
  }
  return inputs;
}

void call(Instance& instance, const std::vector<tools::Array>& inputs) {
  const Program& program = instance.program();
  const std::vector<ferrule_tensor> views = views_of(inputs);
  instance.prepare(views);
  instance.run(views);
  for (size_t i = 0; i < program.ports(FERRULE_OUTPUT, instance.method()).size(); ++i)
    tools::Array::copy_of(instance.output(i));
  for (size_t i = 0; i < program.ports(FERRULE_STATE, instance.method()).size(); ++i)
    tools::Array::copy_of(instance.state(i));
  instance.restore_state(instance.save_state());
}

/// Two sequences, of one and two positions.
void exercise_packed(Instance& instance) {
  const int mask = instance.program().batching(instance.method()).mask;
  std::vector<tools::Array> inputs;
  int index = 0;
  for (ferrule_port port : instance.program().ports(FERRULE_INPUT, instance.method())) {
    if (index++ == mask) continue;
    if (port.length_axis == 1 && port.rank > 1) {
      std::shift_left(port.shape, port.shape + port.rank--, 1);
      port.shape[0] = 3;
    } else if (port.batch_axis == 0) {
      port.shape[0] = 2;
    }
    const std::optional<tools::Array> input = input_for(port, 2);
    if (!input) return;
    inputs.push_back(*input);
  }
  inputs.push_back(*input_for({.dtype = FERRULE_INT64, .rank = 1, .shape = {2}}, 0));
  call(instance, inputs);
}

constexpr ferrule_transport kNoWorker{[](void*, const void*, size_t, uint32_t) -> ptrdiff_t { return -1; },
                                      [](void*, void*, size_t, uint32_t) -> ptrdiff_t { return -1; }};

std::string_view text_of(ByteSpan bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Starting a driver takes longer than thousands of inputs do.
bool names_vulkan(const Program& program) { return contains(text_of(program.bytes()), "vulkan"); }

}  // namespace

void require(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "found: " << what << '\n';
  std::abort();
}

bool is_turn(uint64_t dice, uint64_t count) { return FERRULE_REPLAYS || dice % count == 0; }

ferrule_limits small_limits() {
  return {.nodes = 20'000, .folded_bytes = 16'000'000, .loop_trips = 100, .memory_bytes = 32'000'000};
}

const ferrule_load_options& load_options() {
  static const std::vector<const ferrule_backend*>& backends = *new auto(known_backends());
  static const ferrule_load_options options{.struct_size = sizeof(options),
                                            .backends = backends.data(),
                                            .backend_count = backends.size(),
                                            .paging = FERRULE_LAZY_PAGES,
                                            .defer_backends = 1,
                                            .limits = small_limits()};
  return options;
}

int always_stop(void* /*context*/) { return 1; }

Program kept_program(const std::string& name) {
  return Program::load(FERRULE_FORMAT_FILES "/" + name + ".fer", &load_options());
}

void mend_programs(std::span<std::byte> bytes, size_t alignment) {
  // From the end, since a program's weights hold those that it nests.
  for (size_t offset = round_up(std::ssize(bytes), static_cast<int64_t>(alignment)); offset > 0;) {
    const std::span<std::byte> file = bytes.subspan(offset -= alignment);
    FileHeader header;
    if (file.size() < sizeof(header) || !has_magic(file)) continue;
    std::memcpy(&header, file.data(), sizeof(header));
    if (header.weights_offset < sizeof(header) || header.weights_offset > file.size() ||
        header.weights_bytes > file.size() - header.weights_offset)
      continue;
    header.weights_checksum = checksum(file.subspan(header.weights_offset, header.weights_bytes));
    std::memcpy(file.data(), &header, sizeof(header));
    header.metadata_checksum = checksum(file.first(header.weights_offset).subspan(kChecksummedFrom));
    std::memcpy(file.data(), &header, sizeof(header));
  }
}

void exercise(Instance& instance) {
  for (const int64_t size : {3, 8, 8, 1, 0}) {
    attempt([&] {
      if (const auto inputs = inputs_for(instance.program(), instance.method(), size))
        call(instance, *inputs);
    });
  }
  attempt([&] { instance.reset(); });
}

void exercise(const Program& program) {
  constexpr size_t kMostMethods = 4;
  if (names_vulkan(program)) return;
  for (size_t method = 0; method < std::min(program.method_count(), kMostMethods); ++method) {
    for (const bool packed : {false, true}) {
      attempt([&] {
        Instance instance(
            program,
            {.method = method, .transport = &kNoWorker, .packed = packed, .should_stop = always_stop});
        packed ? exercise_packed(instance) : exercise(instance);
      });
    }
  }
}

void exercise_runner(const Program& program) {
  if (names_vulkan(program)) return;
  attempt([&] {
    const std::optional<std::vector<tools::Array>> arrays = inputs_for(program, 0, 3);
    if (!arrays) return;
    std::vector<Input> inputs;
    for (const tools::Array& array : *arrays) inputs.push_back({{}, array.view()});
    PackRunner(program, {.instance = {.transport = &kNoWorker, .should_stop = always_stop}}).run(inputs);
  });
}

void compile_and_exercise(ByteSpan model) {
  using Clock = std::chrono::steady_clock;
  const char* const precisions[] = {"fp32", "fp32", "fp32", "fp32", "fp32", "fp16", "bf16", "int8"};
  const uint64_t dice = checksum(model);
  CompileOptions options{.precision = precisions[dice % 8], .optimize = dice / 8 % 8 != 0};
  if (dice / 64 % 8 == 0)
    options = {.backends = {dice % 4 == 0 ? "vulkan" : dice % 4 == 1 ? "remote" : "xnnpack"}};
  options.limits = small_limits();
  options.should_stop = [end = Clock::now() + std::chrono::seconds(2)] { return Clock::now() > end; };
  const Source source = Source::memory(model);
  attempt([&] {
    try {
      exercise(compile({&source, 1}, options, &load_options()));
    } catch (const Error& error) {
      // libFuzzer learns the phrases, and writes them into names that messages then quote.
      for (const std::string_view phrase : {"internal error", "the program is damaged"})
        require(!contains(error.what(), phrase) || contains(text_of(model), phrase), error.what());
      throw;
    }
  });
}

}  // namespace ferrule::fuzz
