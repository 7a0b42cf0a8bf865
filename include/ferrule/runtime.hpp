// The C++ face of runtime.h: the same objects, which free themselves and throw ferrule::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/error.hpp"
#include "ferrule/runtime.h"

namespace ferrule {
namespace detail {

template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  ferrule_status status;
  if (function(arguments..., &status) != FERRULE_OK) throw Error(status);
}

/// For a C option whose default is NULL.
inline const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

template <class T>
inline constexpr ferrule_dtype kDtypeOf = T::has_no_ferrule_dtype;
template <>
inline constexpr ferrule_dtype kDtypeOf<float> = FERRULE_FLOAT32;
template <>
inline constexpr ferrule_dtype kDtypeOf<double> = FERRULE_FLOAT64;
template <>
inline constexpr ferrule_dtype kDtypeOf<bool> = FERRULE_BOOL;
template <>
inline constexpr ferrule_dtype kDtypeOf<int8_t> = FERRULE_INT8;
template <>
inline constexpr ferrule_dtype kDtypeOf<int16_t> = FERRULE_INT16;
template <>
inline constexpr ferrule_dtype kDtypeOf<int32_t> = FERRULE_INT32;
template <>
inline constexpr ferrule_dtype kDtypeOf<int64_t> = FERRULE_INT64;
template <>
inline constexpr ferrule_dtype kDtypeOf<uint8_t> = FERRULE_UINT8;
template <>
inline constexpr ferrule_dtype kDtypeOf<uint16_t> = FERRULE_UINT16;
template <>
inline constexpr ferrule_dtype kDtypeOf<uint32_t> = FERRULE_UINT32;
template <>
inline constexpr ferrule_dtype kDtypeOf<uint64_t> = FERRULE_UINT64;

}  // namespace detail

/// A row-major view. `data` and `shape` must outlive it.
template <class T>
ferrule_tensor view(const T* data, std::span<const int64_t> shape) {
  return {data, detail::kDtypeOf<T>, shape.size(), shape.data(), nullptr};
}

inline size_t element_count(const ferrule_tensor& tensor) {
  size_t count = 1;
  for (size_t axis = 0; axis < tensor.rank; ++axis) count *= static_cast<size_t>(tensor.shape[axis]);
  return count;
}

/// The elements of an output or a state.
template <class T>
std::span<const T> elements(const ferrule_tensor& tensor) {
  if (tensor.dtype != detail::kDtypeOf<T>) {
    throw Error(std::string("the tensor holds ") + ferrule_dtype_name(tensor.dtype) + ", not " +
                ferrule_dtype_name(detail::kDtypeOf<T>));
  }
  return {static_cast<const T*>(tensor.data), element_count(tensor)};
}

/// Copies share one loaded program, which lives as long as any copy or instance.
class Program {
 public:
  static Program load(const std::string& path, const ferrule_load_options* options = nullptr) {
    ferrule_program* program = nullptr;
    detail::call(ferrule_program_load_file, path.c_str(), options, &program);
    return {program, nullptr};
  }

  /// `bytes` must outlive the program, unless `owner` keeps them alive.
  static Program load_memory(std::span<const std::byte> bytes, const ferrule_load_options* options = nullptr,
                             std::shared_ptr<const void> owner = nullptr) {
    ferrule_program* program = nullptr;
    detail::call(ferrule_program_load_memory, bytes.data(), bytes.size(), options, &program);
    return {program, std::move(owner)};
  }

  static Program load_descriptor(int descriptor, uint64_t offset, uint64_t bytes = 0,
                                 const ferrule_load_options* options = nullptr) {
    ferrule_program* program = nullptr;
    detail::call(ferrule_program_load_descriptor, descriptor, offset, bytes, options, &program);
    return {program, nullptr};
  }

  std::span<const std::byte> bytes() const {
    size_t size = 0;
    const void* data = ferrule_program_bytes(get(), &size);
    return {static_cast<const std::byte*>(data), size};
  }

  const char* isa() const { return ferrule_program_isa(get()); }
  size_t method_count() const { return ferrule_program_method_count(get()); }
  const char* method_name(size_t method) const { return ferrule_program_method_name(get(), method); }

  uint32_t sample_rate(size_t method = 0) const { return ferrule_program_sample_rate(get(), method); }

  size_t find_method(const std::string& name) const {
    size_t method = 0;
    detail::call(ferrule_program_find_method, get(), name.c_str(), &method);
    return method;
  }

  std::vector<ferrule_port> ports(ferrule_port_kind kind, size_t method = 0) const {
    std::vector<ferrule_port> ports(ferrule_program_port_count(get(), method, kind));
    for (size_t i = 0; i < ports.size(); ++i)
      detail::call(ferrule_program_port, get(), method, kind, i, &ports[i]);
    return ports;
  }

  size_t find_port(ferrule_port_kind kind, const std::string& name, size_t method = 0) const {
    size_t index = 0;
    detail::call(ferrule_program_find_port, get(), method, kind, name.c_str(), &index);
    return index;
  }

  ferrule_batching batching(size_t method = 0) const {
    ferrule_batching batching{};
    detail::call(ferrule_program_batching, get(), method, &batching);
    return batching;
  }

  const ferrule_program* get() const { return program_.get(); }

 private:
  Program(ferrule_program* program, std::shared_ptr<const void> owner)
      : program_(program, [owner = std::move(owner)](ferrule_program* p) { ferrule_program_destroy(p); }) {}

  std::shared_ptr<ferrule_program> program_;
};

inline std::shared_ptr<ferrule_arena> make_arena(const Program& program) {
  ferrule_arena* arena = nullptr;
  detail::call(ferrule_arena_create, program.get(), &arena);
  return {arena, [program](ferrule_arena* a) { ferrule_arena_destroy(a); }};
}

inline std::shared_ptr<ferrule_state> make_state(const Program& program) {
  ferrule_state* state = nullptr;
  detail::call(ferrule_state_create, program.get(), &state);
  return {state, [program](ferrule_state* s) { ferrule_state_destroy(s); }};
}

inline std::shared_ptr<ferrule_thread_pool> make_thread_pool(size_t threads) {
  ferrule_thread_pool* pool = nullptr;
  detail::call(ferrule_thread_pool_create, threads, nullptr, &pool);
  return {pool, ferrule_thread_pool_destroy};
}

struct InstanceOptions {
  size_t method = 0;
  size_t threads = 1;
  std::shared_ptr<ferrule_thread_pool> pool = nullptr;
  std::shared_ptr<ferrule_arena> arena = nullptr;
  std::shared_ptr<ferrule_state> state = nullptr;
  bool keep_denormals = false;
  /// For delegates; empty or 0 is the default. runtime.h explains them.
  std::string device = {};
  std::string remote = {};
  std::string token = {};
  uint32_t timeout_ms = 0;
  const ferrule_transport* transport = nullptr;
  bool packed = false;
  int (*should_stop)(void* context) = nullptr;
  void* stop_context = nullptr;
};

class Instance {
 public:
  explicit Instance(const Program& program, const InstanceOptions& options = {})
      : instance_(nullptr, Deleter{program, options}) {
    const ferrule_instance_options plain{sizeof(plain),
                                         options.method,
                                         options.threads,
                                         options.pool.get(),
                                         options.arena.get(),
                                         options.state.get(),
                                         options.keep_denormals ? 1 : 0,
                                         detail::or_null(options.device),
                                         detail::or_null(options.remote),
                                         detail::or_null(options.token),
                                         options.timeout_ms,
                                         options.transport,
                                         options.packed ? 1 : 0,
                                         options.should_stop,
                                         options.stop_context};
    ferrule_instance* instance = nullptr;
    detail::call(ferrule_instance_create, program.get(), &plain, &instance);
    instance_.reset(instance);
  }

  void run(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> buffers = {}) {
    detail::call(ferrule_instance_run, get(), inputs.data(), inputs.size(), buffers.data(), buffers.size());
  }

  /// For a real-time thread, where a failure must not throw: throwing allocates.
  [[nodiscard]] bool try_run(std::span<const ferrule_tensor> inputs,
                             std::span<const ferrule_buffer> buffers = {},
                             ferrule_status* status = nullptr) noexcept {
    return ferrule_instance_run(get(), inputs.data(), inputs.size(), buffers.data(), buffers.size(),
                                status) == FERRULE_OK;
  }

  /// From any thread. Returns whether a call was running.
  bool cancel() noexcept { return ferrule_instance_cancel(get()) != 0; }

  void prepare(std::span<const ferrule_tensor> inputs) {
    detail::call(ferrule_instance_prepare, get(), inputs.data(), inputs.size());
  }

  ferrule_tensor output(size_t index) {
    ferrule_tensor output{};
    detail::call(ferrule_instance_output, get(), index, &output);
    return output;
  }

  ferrule_tensor state(size_t index) {
    ferrule_tensor value{};
    detail::call(ferrule_instance_get_state, get(), index, &value);
    return value;
  }

  void set_state(size_t index, const ferrule_tensor& value) {
    detail::call(ferrule_instance_set_state, get(), index, &value);
  }

  void reset() { detail::call(ferrule_instance_reset, get()); }

  /// Allocates its result; ferrule_instance_save_state does not.
  std::vector<std::byte> save_state() {
    size_t size = 0;
    detail::call(ferrule_instance_save_state, get(), nullptr, size_t{0}, &size);
    std::vector<std::byte> saved(size);
    detail::call(ferrule_instance_save_state, get(), saved.data(), saved.size(), &size);
    return saved;
  }

  void restore_state(std::span<const std::byte> saved) {
    detail::call(ferrule_instance_restore_state, get(), saved.data(), saved.size());
  }

  const char* fallback_reason() const { return ferrule_instance_fallback_reason(instance_.get()); }
  bool is_real_time() const { return ferrule_instance_is_real_time(instance_.get()) != 0; }

  void observe(ferrule_step_observer observer, void* context) {
    detail::call(ferrule_instance_observe, get(), observer, context);
  }

  size_t arena_bytes() const { return ferrule_instance_arena_bytes(instance_.get()); }
  const Program& program() const { return instance_.get_deleter().program; }
  size_t method() const { return instance_.get_deleter().options.method; }
  ferrule_instance* get() { return instance_.get(); }

 private:
  // Holding what the instance borrows here keeps it alive past the instance, also under move assignment.
  struct Deleter {
    Program program;
    InstanceOptions options;
    void operator()(ferrule_instance* instance) const { ferrule_instance_destroy(instance); }
  };

  std::unique_ptr<ferrule_instance, Deleter> instance_;
};

}  // namespace ferrule
