#include "runtime/program.h"

#include <algorithm>

#include "backends/cpu/run/kernel.h"
#include "runtime/paging.h"

using ferrule::Quoted;
using ferrule::Status;
using ferrule::text;

bool ferrule_program::load(std::span<const std::byte> bytes, const ferrule_load_options& options,
                           Status& status) {
  const char* isa =
      options.isa != nullptr ? options.isa : ferrule::platform::environment_variable("FERRULE_ISA");
  if (!ferrule::cpu::choose_isa(isa, isa_, status)) return false;
  bytes_ = bytes;
  if (reinterpret_cast<uintptr_t>(bytes.data()) % ferrule::kAlignment != 0) {
    if (!aligned_copy_.allocate(allocator_, bytes.size(), status)) return false;
    std::copy(bytes.begin(), bytes.end(), aligned_copy_.data());
    bytes_ = {aligned_copy_.data(), bytes.size()};
  }
  paging_ = options.paging;
  return open_file(bytes_, options.weight_check, file_, status) && check_kernels(status) &&
         (paging_ != FERRULE_LOCK_PAGES || lock(status)) &&
         load_delegates({options.backends, options.backend_count}, status);
}

ferrule_program::~ferrule_program() {
  if (paging_ == FERRULE_LOCK_PAGES) ferrule::platform::unlock_pages(bytes_);
}

bool ferrule_program::lock(Status& status) {
  instance_allocator_ = ferrule::locking_allocator(allocator_);
  return (ferrule::lock_code() && ferrule::platform::lock_pages(bytes_)) ||
         status.fail(FERRULE_OUT_OF_MEMORY, "cannot lock the runtime's code and the program's ",
                     bytes_.size(), " bytes in memory", ferrule::kLockingHint);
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

const ferrule::DelegateProgram& ferrule_program::delegate(size_t method, size_t index) const {
  return *delegates_[delegates_before(method) + index];
}

size_t ferrule_program::delegates_before(size_t method) const {
  size_t count = 0;
  for (size_t i = 0; i < method; ++i) count += this->method(i).delegates()->size();
  return count;
}

bool ferrule_program::check_kernels(Status& status) const {
  for (const ferrule::fb::Method* method : *file_.metadata->methods()) {
    for (const ferrule::fb::Step* step : *method->steps()) {
      if (step->kernel_type() == ferrule::fb::Kernel::Delegate ||
          ferrule::cpu::find_kernel(step->kernel_type()) != nullptr)
        continue;
      return status.fail(FERRULE_UNSUPPORTED, "this runtime lacks the kernel for ",
                         Quoted{text(step->origin())},
                         ": upgrade Ferrule, or compile the model again with this version");
    }
  }
  return true;
}

bool ferrule_program::load_delegates(std::span<const ferrule_backend* const> backends, Status& status) {
  if (!delegates_.allocate(allocator_, delegates_before(method_count()), status)) return false;
  auto* slot = delegates_.begin();
  for (const ferrule::fb::Method* method : *file_.metadata->methods()) {
    for (const ferrule::fb::DelegateInfo* info : *method->delegates()) {
      const std::string_view name = text(info->backend());
      const auto backend =
          std::find_if(backends.begin(), backends.end(), [&](auto* each) { return name == each->name(); });
      if (backend == backends.end()) {
        return status.fail(FERRULE_UNSUPPORTED, "the program needs the backend ", Quoted{name},
                           ", which is not registered");
      }
      *slot = (*backend)->load(file_.weight(info->blob()), allocator_, status);
      if (*slot++ == nullptr) return status.within("backend ", Quoted{name});
    }
  }
  return true;
}
