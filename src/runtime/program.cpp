#include "runtime/program.h"

#include <algorithm>

#include "backends/cpu/run/kernel.h"
#include "base/meter.h"
#include "base/user_limits.h"
#include "runtime/calls/nested_program.h"
#include "runtime/paging.h"

using ferrule::Quoted;
using ferrule::Status;
using ferrule::text;

namespace {

bool can_start(const ferrule_backend* backend, std::string_view name, Status& status) {
  if (!ferrule::platform::kIsBareMetal && backend == nullptr && ferrule::names_operator(name)) {
    return status.fail(FERRULE_UNSUPPORTED, "the program needs a kernel for the operator ", Quoted{name},
                       ", and this load was given none: register it first");
  }
  if (backend == nullptr) {
    return status.fail(FERRULE_UNSUPPORTED, "the program needs the backend ", Quoted{name},
                       ", which is not registered: list it in the load options, or compile with --fallback");
  }
  return backend->probe(status) || status.within("the program needs the backend ", Quoted{name});
}

bool has_kernels(const ferrule::fb::Method& method, Status& status) {
  for (const ferrule::fb::Step* step : *method.steps()) {
    if (step->kernel_type() == ferrule::fb::Kernel::Delegate ||
        ferrule::cpu::find_kernel(step->kernel_type()) != nullptr)
      continue;
    const char* name = ferrule::fb::EnumNameKernel(step->kernel_type());
    const bool is_known = *name != '\0' && step->kernel_type() != ferrule::fb::Kernel::NONE;
    return status.fail(FERRULE_UNSUPPORTED, "this runtime lacks the kernel ", is_known ? name : "",
                       is_known ? " for " : "for ", Quoted{text(step->origin())},
                       is_known ? ": add it to the kernels that the runtime is built with"
                                : ": upgrade Ferrule, or compile the model again with this version");
  }
  return method.fallback() == nullptr || has_kernels(*method.fallback(), status);
}

bool is_within(uint64_t amount, const char* whole, const char* parts, ferrule::Limit limit,
               const ferrule_limits& limits, Status& status) {
  if (amount <= limits.*limit) return true;
  status.fail(FERRULE_PAST_LIMIT, whole, " has ", amount, parts);
  return ferrule::name_limit(limit, limits.*limit, status);
}

bool is_within(const ferrule::fb::Method& method, const ferrule_limits& limits, Status& status) {
  uint32_t rank = 0;
  for (const auto* ports : {method.inputs(), method.outputs()}) {
    for (const ferrule::fb::Port* port : *ports) rank = std::max(rank, port->shape()->size());
  }
  return is_within(method.steps()->size(), "a method", " steps", &ferrule_limits::nodes, limits, status) &&
         is_within(rank, "a tensor", " axes", &ferrule_limits::rank, limits, status);
}

}  // namespace

bool ferrule_program::load(std::span<const std::byte> bytes, const ferrule_load_options& options,
                           Status& status) {
  const char* isa =
      options.isa != nullptr ? options.isa : ferrule::platform::environment_variable("FERRULE_ISA");
  if (!ferrule::platform::kIsBareMetal && !ferrule::cpu::choose_isa(isa, isa_, core_, status)) return false;
  if (!ferrule::platform::kIsBareMetal &&
      !is_within(bytes.size(), "the file", " bytes", &ferrule_limits::file_bytes, options.limits, status))
    return false;
  most_loop_trips_ = options.limits.loop_trips;
  most_memory_ = options.limits.memory_bytes;
  bytes_ = bytes;
  if (reinterpret_cast<uintptr_t>(bytes.data()) % ferrule::kAlignment != 0) {
    if (!aligned_copy_.allocate(allocator_, bytes.size(), status)) return false;
    std::copy(bytes.begin(), bytes.end(), aligned_copy_.data());
    bytes_ = {aligned_copy_.data(), bytes.size()};
  }
  paging_ = options.paging;
  return open_file(bytes_, options.weight_check, file_, status) &&
         (ferrule::platform::kIsBareMetal || check_limits(options.limits, status)) && check_kernels(status) &&
         (paging_ != FERRULE_LOCK_PAGES || lock(status)) && widen_weights(status) &&
         (ferrule::platform::kIsBareMetal || derived_.derive(file_, isa_, instance_allocator_, status)) &&
         load_delegates(options, status);
}

ferrule_program::~ferrule_program() {
  if (paging_ == FERRULE_LOCK_PAGES) ferrule::platform::unlock_pages(bytes_);
}

bool ferrule_program::lock(Status& status) {
  // The meter stays outermost, so that a refusal can name its limit.
  ferrule::Meter* meter = ferrule::platform::kIsBareMetal ? nullptr : ferrule::Meter::of(allocator_);
  instance_allocator_ = meter != nullptr ? meter->counted(ferrule::locking_allocator(meter->allocator()))
                                         : ferrule::locking_allocator(allocator_);
  return (ferrule::lock_code() && ferrule::platform::lock_pages(bytes_)) ||
         status.fail(FERRULE_OUT_OF_MEMORY, "cannot lock the runtime's code and the program's ",
                     bytes_.size(), " bytes in memory", ferrule::kLockingHint);
}

bool ferrule_program::widen_weights(Status& status) {
  const auto& weights = *file_.metadata->weights();
  if (std::none_of(weights.begin(), weights.end(), [](auto* each) { return each->is_halved(); })) return true;
  if constexpr (ferrule::platform::kIsBareMetal)
    return status.fail(FERRULE_UNSUPPORTED, "this runtime takes no fp16 weights");
  return widened_.widen(file_, instance_allocator_, status);
}

void ferrule_program::touch_weights() const {
  if (is_touched_.load(std::memory_order_acquire)) return;
  ferrule::touch_for_reading(bytes_);
  is_touched_.store(true, std::memory_order_release);
}

bool ferrule_program::check_method(size_t index, Status& status) const {
  return index < method_count() || status.fail(FERRULE_INVALID_ARGUMENT, "there is no method ", index,
                                               ": the program has ", method_count());
}

const ferrule::fb::Method* ferrule_program::packed_form(size_t method, Status& status) const {
  const ferrule::fb::Method* packed = this->method(method).packed();
  if (packed == nullptr) status.fail(FERRULE_UNSUPPORTED, "the method has no packed form");
  return packed != nullptr && has_kernels(*packed, status) ? packed : nullptr;
}

const ferrule::DelegateProgram* ferrule_program::delegate(size_t method, size_t index, Status& status) const {
  const LoadedDelegate& loaded = delegates_[delegates_before(method) + index];
  const std::string_view name =
      text(this->method(method).delegates()->Get(static_cast<uint32_t>(index))->backend());
  if (loaded.program == nullptr && can_start(loaded.backend, name, status))
    status.fail(FERRULE_UNSUPPORTED, "the backend ", Quoted{name}, " could not load its part of the program");
  return loaded.program.get();
}

size_t ferrule_program::delegates_before(size_t method) const {
  size_t count = 0;
  for (size_t i = 0; i < method; ++i) count += this->method(i).delegates()->size();
  return count;
}

bool ferrule_program::check_limits(const ferrule_limits& limits, Status& status) const {
  const auto* methods = file_.metadata->methods();
  return std::ranges::all_of(*methods, [&](auto* each) { return is_within(*each, limits, status); });
}

bool ferrule_program::check_kernels(Status& status) const {
  const auto* methods = file_.metadata->methods();
  return std::ranges::all_of(*methods, [&](auto* each) { return has_kernels(*each, status); });
}

bool ferrule_program::load_delegates(const ferrule_load_options& options, Status& status) {
  if (!delegates_.allocate(allocator_, delegates_before(method_count()), status)) return false;
  const std::span backends(options.backends, options.backends != nullptr ? options.backend_count : 0);
  LoadedDelegate* next = delegates_.begin();
  for (const ferrule::fb::Method* method : *file_.metadata->methods()) {
    const bool can_wait = options.defer_backends != 0 || method->fallback() != nullptr;
    for (const ferrule::fb::DelegateInfo* info : *method->delegates()) {
      LoadedDelegate& loaded = *next++;
      const std::string_view name = text(info->backend());
      if (!ferrule::platform::kIsBareMetal && name == ferrule::kNestedProgram) {
        loaded.program = ferrule::load_nested(file_.weight(info->blob()), options, allocator_, status);
        if (loaded.program == nullptr) return status.within("a nested program");
        continue;
      }
      const auto found = std::ranges::find_if(backends, [&](auto* each) { return name == each->name(); });
      loaded.backend = found != backends.end() ? *found : nullptr;
      if (!can_wait && !can_start(loaded.backend, name, status)) return false;
      if (loaded.backend == nullptr) continue;
      loaded.program = loaded.backend->load(file_.weight(info->blob()), allocator_, status);
      if (loaded.program != nullptr) continue;
      if (!can_wait || status.code() != FERRULE_UNSUPPORTED) return status.within("backend ", Quoted{name});
      status = {};
    }
  }
  return true;
}
