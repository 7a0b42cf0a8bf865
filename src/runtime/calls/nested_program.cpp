#include "runtime/calls/nested_program.h"

#include "runtime/instance.h"
#include "runtime/program.h"

namespace ferrule {
namespace {

constexpr int kDeepestNesting = 8;
/// Steps may share a blob, so a small file could otherwise ask for any number of loads.
constexpr int kMostNestedPrograms = 1024;

bool open_within(std::span<const std::byte> blob, int depth, int& count, NestedPart& part, Status& status) {
  if (depth > kDeepestNesting || ++count > kMostNestedPrograms) {
    return status.fail(FERRULE_UNSUPPORTED, "programs nest at most ", kDeepestNesting, " deep, with at most ",
                       kMostNestedPrograms, " inside one");
  }
  const auto* header = reinterpret_cast<const NestedHeader*>(blob.data());
  if (blob.size() < sizeof(NestedHeader) || header->magic != NestedHeader::kMagic)
    return damaged(status, "a nested program has no header");
  part.bytes = blob.subspan(sizeof(NestedHeader));
  if (!open_file(part.bytes, FERRULE_CHECK_NO_WEIGHTS, part.file, status)) return false;
  const auto* methods = part.file.metadata->methods();
  if (header->method >= methods->size()) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "there is no method ", header->method, ": the program has ",
                       methods->size());
  }
  part.method = static_cast<size_t>(header->method);
  for (const fb::Method* method : *methods) {
    for (const fb::DelegateInfo* delegate : *method->delegates()) {
      NestedPart inner;
      if (text(delegate->backend()) == kNestedProgram &&
          !open_within(part.file.weight(delegate->blob()), depth + 1, count, inner, status))
        return false;
    }
  }
  return true;
}

class NestedInstance final : public DelegateInstance {
 public:
  explicit NestedInstance(const Allocator& allocator) : allocator_(allocator) {}

  bool init(const ferrule_program& program, const ferrule_instance_options& options, Status& status) {
    ferrule_instance* made = nullptr;
    ferrule_status failure;
    if (ferrule_instance_create(&program, &options, &made, &failure) != FERRULE_OK)
      return status.fail(failure.code, std::string_view(failure.message));
    instance_.reset(made);
    return buffers_.allocate(allocator_, program.method(options.method).outputs()->size(), status);
  }

  bool prepare(std::span<const ferrule_tensor> inputs, std::span<ferrule_tensor> outputs,
               Status& status) override {
    if (outputs.empty()) return true;
    if (outputs.size() != buffers_.size()) return damaged(status, "a nested program has other outputs");
    if (!instance_->prepare(inputs, status)) return false;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!instance_->output(i, outputs[i], status)) return false;
    }
    return true;
  }

  bool execute(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
               Status& status) override {
    // An empty output may lie anywhere in the outer arena, even inside another.
    for (size_t i = 0; i < outputs.size(); ++i)
      buffers_[i] = outputs[i].bytes > 0 ? outputs[i] : ferrule_buffer{};
    return instance_->run(inputs, {buffers_.data(), outputs.size()}, status);
  }

  bool kept_output(size_t index, ferrule_tensor& output, Status& status) override {
    return instance_->output(index, output, status);
  }
  bool get_state(size_t slot, ferrule_tensor& value, Status& status) override {
    return instance_->get_state(slot, value, status);
  }
  bool set_state(size_t slot, const ferrule_tensor& value, Status& status) override {
    return instance_->set_state(slot, value, status);
  }
  bool reset(Status& status) override { return instance_->reset(status); }

  void release() override { destroy(this); }
  const Allocator& allocator() const { return allocator_; }

 private:
  Allocator allocator_;
  Owned<ferrule_instance> instance_;
  Array<ferrule_buffer> buffers_;
};

class NestedProgram final : public DelegateProgram {
 public:
  NestedProgram(const Allocator& allocator, size_t method) : program_(allocator), method_(method) {}

  bool load(std::span<const std::byte> bytes, const ferrule_load_options& options, Status& status) {
    return program_.load(bytes, options, status);
  }

  std::unique_ptr<DelegateInstance, Release> create_instance(const ferrule_instance_options& outer,
                                                             Status& status) const override {
    ferrule_instance_options options = outer;
    options.struct_size = sizeof(options);
    options.method = method_;
    // The outer call is using its own.
    options.arena = nullptr;
    options.state = nullptr;
    options.packed = 0;
    std::unique_ptr<NestedInstance, Release> instance(create<NestedInstance>(allocator(), status));
    if (instance == nullptr || !instance->init(program_, options, status)) return nullptr;
    return instance;
  }

  void release() override { destroy(this); }
  const Allocator& allocator() const { return program_.allocator(); }

 private:
  ferrule_program program_;
  size_t method_;
};

}  // namespace

bool open_nested(std::span<const std::byte> blob, NestedPart& part, Status& status) {
  int count = 0;
  return open_within(blob, 1, count, part, status);
}

std::unique_ptr<DelegateProgram, Release> load_nested(std::span<const std::byte> blob,
                                                      ferrule_load_options options,
                                                      const Allocator& allocator, Status& status) {
  NestedPart part;
  if (!open_nested(blob, part, status)) return nullptr;
  // It lies among the outer program's weights.
  options.weight_check = FERRULE_CHECK_NO_WEIGHTS;
  std::unique_ptr<NestedProgram, Release> program(create<NestedProgram>(allocator, status, part.method));
  if (program == nullptr || !program->load(part.bytes, options, status)) return nullptr;
  return program;
}

}  // namespace ferrule
