#include "backends/xnnpack/run/instance.h"
#include "ferrule/backends.h"

namespace ferrule::xnnpack {
namespace {

class SubgraphProgram final : public DelegateProgram {
 public:
  explicit SubgraphProgram(const Allocator& allocator) : allocator_(allocator) {}

  bool load(std::span<const std::byte> blob, Status& status) {
    return subgraph_.load(blob, allocator_, status);
  }
  const Allocator& allocator() const { return allocator_; }

  std::unique_ptr<DelegateInstance, Release> create_instance(const ferrule_instance_options& options,
                                                             Status& status) const override {
    std::unique_ptr<SubgraphInstance, Release> instance(
        create<SubgraphInstance>(allocator_, status, subgraph_));
    if (instance == nullptr || !instance->init(options, status)) return nullptr;
    return instance;
  }
  void release() override { destroy(this); }

 private:
  Allocator allocator_;
  Subgraph subgraph_;
};

class XnnpackBackend final : public ferrule_backend {
 public:
  const char* name() const override { return "xnnpack"; }
  bool probe(Status& status) const override { return start_library(status); }

  std::unique_ptr<DelegateProgram, Release> load(std::span<const std::byte> blob, const Allocator& allocator,
                                                 Status& status) const override {
    std::unique_ptr<SubgraphProgram, Release> program(create<SubgraphProgram>(allocator, status));
    if (program == nullptr || !program->load(blob, status)) return nullptr;
    return program;
  }
};

}  // namespace
}  // namespace ferrule::xnnpack

const ferrule_backend* ferrule_xnnpack_backend(void) {
  static constexpr ferrule::xnnpack::XnnpackBackend kBackend;
  return &kBackend;
}
