// The run halves. compile/backend_choice.cpp lists the compile halves.
#include <iterator>

#include "ferrule/backends.h"
#include "ferrule/remote.h"
#include "runtime/backend.h"

namespace ferrule {
namespace {

/// Stands in for a backend whose library was not there when Ferrule was built.
class AbsentBackend final : public ferrule_backend {
 public:
  constexpr AbsentBackend(const char* name, const char* packages) : name_(name), packages_(packages) {}

  const char* name() const override { return name_; }
  bool probe(Status& status) const override {
    return status.fail(FERRULE_UNSUPPORTED, "this build of Ferrule lacks it: install ", packages_,
                       " (on Debian or Ubuntu), and build Ferrule again");
  }
  std::unique_ptr<DelegateProgram, Release> load(std::span<const std::byte> /*blob*/,
                                                 const Allocator& /*allocator*/,
                                                 Status& status) const override {
    probe(status);
    return nullptr;
  }

 private:
  const char* name_;
  const char* packages_;
};

const ferrule_backend* xnnpack_or_absent() {
#ifdef FERRULE_HAS_XNNPACK
  return ferrule_xnnpack_backend();
#else
  static constexpr AbsentBackend kAbsent("xnnpack", "libxnnpack-dev and libpthreadpool-dev");
  return &kAbsent;
#endif
}

const ferrule_backend* vulkan_or_absent() {
#ifdef FERRULE_HAS_VULKAN
  return ferrule_vulkan_backend();
#else
  static constexpr AbsentBackend kAbsent("vulkan", "libvulkan-dev, libvulkan-volk-dev and glslang-tools");
  return &kAbsent;
#endif
}

}  // namespace
}  // namespace ferrule

const ferrule_backend* const* ferrule_builtin_backends(size_t* count) {
  static const ferrule_backend* const all[] = {
      ferrule::xnnpack_or_absent(),
      ferrule::vulkan_or_absent(),
      ferrule_remote_backend(),
  };
  *count = std::size(all);
  return all;
}

#ifndef FERRULE_HAS_VULKAN
ferrule_code ferrule_vulkan_devices(ferrule_device* /*devices*/, size_t /*room*/, size_t* count,
                                    ferrule_status* out) {
  *count = 0;
  ferrule::Status status;
  ferrule::vulkan_or_absent()->probe(status);
  return status.report(out);
}
#endif
