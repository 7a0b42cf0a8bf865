// The functions of kernel.h: a user's kernel as a backend.
#include <algorithm>
#include <array>
#include <cstring>

#include "ferrule/kernel.h"
#include "format/calls.h"
#include "platform/platform.h"
#include "runtime/api.h"
#include "runtime/backend.h"

namespace ferrule {
namespace {

/// Reads a blob's words in place. Each function gives null past the end.
class WordReader {
 public:
  explicit WordReader(std::span<const std::byte> blob) : rest_(blob) {}

  template <class T>
  const T* take(uint64_t count) {
    if (count > rest_.size() / sizeof(T)) return nullptr;
    const auto* first = reinterpret_cast<const T*>(rest_.data());
    rest_ = rest_.subspan(static_cast<size_t>(count) * sizeof(T));
    return first;
  }

  const char* text(uint64_t bytes) {
    const auto* first = reinterpret_cast<const char*>(take<uint64_t>(bytes / sizeof(uint64_t) + 1));
    return first != nullptr && first[bytes] == '\0' ? first : nullptr;
  }

  bool is_done() const { return rest_.empty(); }

 private:
  std::span<const std::byte> rest_;
};

bool read_attribute(WordReader& reader, ferrule_attribute& attribute) {
  const auto* header = reader.take<AttributeHeader>(1);
  if (header == nullptr || header->kind > FERRULE_ATTRIBUTE_TEXT) return false;
  attribute = {reader.text(header->name_bytes), static_cast<ferrule_attribute_kind>(header->kind),
               static_cast<size_t>(header->count)};
  if (attribute.name == nullptr) return false;
  const ferrule_attribute_kind kind = attribute.kind;
  if (kind == FERRULE_ATTRIBUTE_NONE) return header->count == 0;
  if (kind == FERRULE_ATTRIBUTE_TEXT) return (attribute.text = reader.text(header->count)) != nullptr;
  if (kind != FERRULE_ATTRIBUTE_INTEGERS && kind != FERRULE_ATTRIBUTE_REALS && header->count != 1)
    return false;
  if (kind == FERRULE_ATTRIBUTE_REAL || kind == FERRULE_ATTRIBUTE_REALS)
    return (attribute.reals = reader.take<double>(header->count)) != nullptr;
  attribute.integers = reader.take<int64_t>(header->count);
  return attribute.integers != nullptr &&
         (kind != FERRULE_ATTRIBUTE_DTYPE ||
          (attribute.integers[0] >= 0 && attribute.integers[0] <= UINT8_MAX &&
           size_of(static_cast<DType>(attribute.integers[0])) > 0));
}

/// One node's use of a kernel.
struct KernelUse {
  ferrule_kernel kernel = nullptr;
  void* context = nullptr;
  std::span<const uint64_t> is_present;
  size_t output_count = 0;
  Array<ferrule_attribute> attributes;
};

class KernelInstance final : public DelegateInstance {
 public:
  KernelInstance(const Allocator& allocator, const KernelUse& use) : allocator_(allocator), use_(use) {}

  bool init(Status& status) {
    return inputs_.allocate(allocator_, use_.is_present.size(), status) &&
           outputs_.allocate(allocator_, use_.output_count, status) &&
           shapes_.allocate(allocator_, use_.output_count, status);
  }

  bool prepare(std::span<const ferrule_tensor> inputs, std::span<ferrule_tensor> outputs,
               Status& status) override {
    const auto left_out = static_cast<size_t>(std::ranges::count(use_.is_present, uint64_t{0}));
    if (inputs.size() + left_out != inputs_.size() || outputs.size() != outputs_.size())
      return status.fail(FERRULE_INVALID_FILE, "the operator's step does not fit its description");
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::copy_n(outputs[i].shape, outputs[i].rank, shapes_[i].data());
      outputs_[i] = {nullptr, outputs[i].dtype, outputs[i].rank, shapes_[i].data()};
    }
    return true;
  }

  bool execute(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
               Status& status) override {
    const ferrule_tensor* next = inputs.data();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (use_.is_present[i] != 0) inputs_[i] = *next++;
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs_[i].data = outputs[i].data;
    const ferrule_kernel_call call{inputs_.data(),  inputs_.size(),         outputs_.data(),
                                   outputs_.size(), use_.attributes.data(), use_.attributes.size()};
    const char* error = use_.kernel(use_.context, &call);
    return error == nullptr || status.fail(FERRULE_INVALID_ARGUMENT, Printable{error, /*may_shorten=*/false});
  }

  void release() override { destroy(this); }
  const Allocator& allocator() const { return allocator_; }

 private:
  Allocator allocator_;
  const KernelUse& use_;
  Array<ferrule_tensor> inputs_;
  Array<ferrule_kernel_output> outputs_;
  Array<std::array<int64_t, kMaxRank>> shapes_;
};

class KernelProgram final : public DelegateProgram {
 public:
  KernelProgram(const Allocator& allocator, ferrule_kernel kernel, void* context)
      : allocator_(allocator), use_{kernel, context} {}

  bool read(std::span<const std::byte> blob, Status& status) {
    constexpr uint64_t kMostOutputs = 1 << 16;
    const auto refuse = [&] { return status.fail(FERRULE_INVALID_FILE, "its description is damaged"); };
    WordReader reader(blob);
    const auto* header = reader.take<KernelHeader>(1);
    if (header == nullptr || header->magic != KernelHeader::kMagic || header->outputs == 0 ||
        header->outputs > kMostOutputs || header->attributes > blob.size() / sizeof(AttributeHeader))
      return refuse();
    const auto* is_present = reader.take<uint64_t>(header->inputs);
    if (is_present == nullptr) return refuse();
    use_.is_present = {is_present, static_cast<size_t>(header->inputs)};
    use_.output_count = static_cast<size_t>(header->outputs);
    if (!use_.attributes.allocate(allocator_, static_cast<size_t>(header->attributes), status)) return false;
    for (ferrule_attribute& attribute : use_.attributes) {
      if (!read_attribute(reader, attribute)) return refuse();
    }
    return reader.is_done() || refuse();
  }

  std::unique_ptr<DelegateInstance, Release> create_instance(const ferrule_instance_options& /*options*/,
                                                             Status& status) const override {
    std::unique_ptr<KernelInstance, Release> instance(create<KernelInstance>(allocator_, status, use_));
    if (instance == nullptr || !instance->init(status)) return nullptr;
    return instance;
  }

  void release() override { destroy(this); }
  const Allocator& allocator() const { return allocator_; }

 private:
  Allocator allocator_;
  KernelUse use_;
};

class KernelBackend final : public ferrule_backend {
 public:
  explicit KernelBackend(const Allocator& allocator) : allocator_(allocator) {}

  bool init(std::string_view name, ferrule_kernel kernel, void* context, Status& status) {
    if (!names_operator(name)) {
      return status.fail(FERRULE_INVALID_ARGUMENT, "an operator's name is like \"acme::scale\", and not ",
                         Quoted{name});
    }
    if (!name_.allocate(allocator_, name.size() + 1, status)) return false;
    std::ranges::copy(name, name_.begin());
    kernel_ = kernel;
    context_ = context;
    return true;
  }

  const char* name() const override { return name_.data(); }

  std::unique_ptr<DelegateProgram, Release> load(std::span<const std::byte> blob, const Allocator& allocator,
                                                 Status& status) const override {
    std::unique_ptr<KernelProgram, Release> program(
        create<KernelProgram>(allocator, status, kernel_, context_));
    if (program == nullptr || !program->read(blob, status)) return nullptr;
    return program;
  }

  const Allocator& allocator() const { return allocator_; }

 private:
  Allocator allocator_;
  Array<char> name_;
  ferrule_kernel kernel_ = nullptr;
  void* context_ = nullptr;
};

}  // namespace
}  // namespace ferrule

ferrule_code ferrule_kernel_backend_create(const char* name, ferrule_kernel kernel, void* context,
                                           const ferrule_allocator* allocator,
                                           const ferrule_backend** backend, ferrule_status* status) {
  const auto body = [&](ferrule::Status& s) {
    ferrule::KernelBackend* made = nullptr;
    ferrule::hand_out(&made, allocator != nullptr ? *allocator : ferrule::platform::default_allocator(), s,
                      [&](ferrule::KernelBackend& blank) { return blank.init(name, kernel, context, s); });
    *backend = made;
    return made != nullptr;
  };
  return ferrule::guarded(status, body, name, kernel, backend);
}

void ferrule_kernel_backend_destroy(const ferrule_backend* backend) {
  ferrule::destroy(static_cast<ferrule::KernelBackend*>(const_cast<ferrule_backend*>(backend)));
}
