#include <algorithm>

#include "runtime/backend.h"
#include "sparse.h"

namespace sparse {
namespace {

using ferrule::Allocator;
using ferrule::Array;
using ferrule::Release;
using ferrule::Status;

/// A product, as views of the blob.
struct Layer {
  uint64_t source_count() const { return uint64_t{product.rows} * product.depth; }
  uint64_t result_count() const { return uint64_t{product.rows} * product.columns; }

  void multiply(const float* source, float* result) const {
    for (uint32_t row = 0; row < product.rows; ++row, source += product.depth) {
      size_t next = 0;
      for (const uint32_t end : ends) {
        float sum = 0;
        for (; next < end; ++next) sum += source[entries[next].row] * entries[next].weight;
        *result++ = sum;
      }
    }
  }

  Product product;
  std::span<const uint32_t> ends;
  std::span<const Entry> entries;
};

/// Takes `count` items from the front of `rest`, if it has so many.
template <class T>
bool take(std::span<const std::byte>& rest, size_t count, std::span<const T>& items) {
  if (count > rest.size() / sizeof(T)) return false;
  items = {reinterpret_cast<const T*>(rest.data()), count};
  rest = rest.subspan(items.size_bytes());
  return true;
}

/// Keeps the allocator that made it, as ferrule::destroy needs.
class Part {
 public:
  explicit Part(const Allocator& allocator) : allocator_(allocator) {}
  const Allocator& allocator() const { return allocator_; }

 private:
  Allocator allocator_;
};

class Program final : public ferrule::DelegateProgram, public Part {
 public:
  using Part::Part;

  /// Verifies all that the blob says of itself, so that a call need check nothing.
  bool read(std::span<const std::byte> rest, Status& status) {
    const auto damaged = [&](const char* fault) { return status.fail(FERRULE_INVALID_FILE, fault); };
    std::span<const Header> header;
    if (!take(rest, 1, header) || header[0].magic != kMagic) return damaged("its blob is of another format");
    inputs = header[0].inputs;
    if (!take(rest, header[0].outputs, outputs) || header[0].products > rest.size() / sizeof(Product))
      return damaged("its blob is cut off");
    if (!layers.allocate(allocator(), header[0].products, status)) return false;
    for (size_t i = 0; i < layers.size(); ++i) {
      Layer& layer = layers[i];
      std::span<const Product> product;
      if (!take(rest, 1, product) || !take(rest, product[0].columns, layer.ends) ||
          !take(rest, product[0].entries, layer.entries)) {
        return damaged("its blob is cut off");
      }
      layer.product = product[0];
      if (!is_sound(layer, i)) return damaged("a product reaches outside its tensors");
    }
    const bool are_results = std::ranges::all_of(
        outputs, [&](uint32_t tensor) { return tensor >= inputs && tensor - inputs < layers.size(); });
    return are_results || damaged("an output is no product's result");
  }

  std::unique_ptr<ferrule::DelegateInstance, Release> create_instance(const ferrule_instance_options& options,
                                                                      Status& status) const override;
  void release() override { ferrule::destroy(this); }

  uint32_t inputs = 0;
  std::span<const uint32_t> outputs;
  Array<Layer> layers;

 private:
  bool is_sound(const Layer& layer, size_t index) const {
    const Product& product = layer.product;
    const bool has_source =
        product.source < inputs || (product.source - inputs < index &&
                                    layers[product.source - inputs].result_count() == layer.source_count());
    return has_source && layer.result_count() <= UINT32_MAX && std::ranges::is_sorted(layer.ends) &&
           !layer.ends.empty() && layer.ends.back() == product.entries &&
           std::ranges::all_of(layer.entries, [&](const Entry& entry) { return entry.row < product.depth; });
  }
};

bool holds_floats(const ferrule_tensor& tensor, uint64_t count) {
  uint64_t own = 1;
  for (size_t axis = 0; axis < tensor.rank; ++axis) own *= static_cast<uint64_t>(tensor.shape[axis]);
  return tensor.dtype == FERRULE_FLOAT32 && own == count;
}

class Instance final : public ferrule::DelegateInstance, public Part {
 public:
  Instance(const Allocator& allocator, const Program& program) : Part(allocator), program_(program) {}

  bool allocate(Status& status) {
    if (!results_.allocate(allocator(), program_.layers.size(), status)) return false;
    for (size_t i = 0; i < results_.size(); ++i) {
      if (!results_[i].allocate(allocator(), program_.layers[i].result_count(), status)) return false;
    }
    return true;
  }

  /// The plan comes from the same file as the blob, and is trusted no more.
  bool prepare(std::span<const ferrule_tensor> inputs, std::span<ferrule_tensor> outputs,
               Status& status) override {
    bool fits = inputs.size() == program_.inputs && outputs.size() == program_.outputs.size();
    for (const Layer& layer : program_.layers) {
      const uint32_t source = layer.product.source;
      fits = fits && (source >= inputs.size() || holds_floats(inputs[source], layer.source_count()));
    }
    for (size_t i = 0; fits && i < outputs.size(); ++i) fits = holds_floats(outputs[i], result_of(i).size());
    return fits || status.fail(FERRULE_INVALID_FILE, "its blob does not fit its inputs and outputs");
  }

  bool execute(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
               Status& /*status*/) override {
    for (size_t i = 0; i < results_.size(); ++i) {
      const uint32_t source = program_.layers[i].product.source;
      const void* data =
          source < inputs.size() ? inputs[source].data : results_[source - inputs.size()].data();
      program_.layers[i].multiply(static_cast<const float*>(data), results_[i].data());
    }
    for (size_t i = 0; i < outputs.size(); ++i)
      std::ranges::copy(result_of(i), static_cast<float*>(outputs[i].data));
    return true;
  }

  void release() override { ferrule::destroy(this); }

 private:
  const Array<float>& result_of(size_t output) const {
    return results_[program_.outputs[output] - program_.inputs];
  }

  const Program& program_;
  Array<Array<float>> results_;
};

std::unique_ptr<ferrule::DelegateInstance, Release> Program::create_instance(
    const ferrule_instance_options& /*options*/, Status& status) const {
  std::unique_ptr<Instance, Release> instance(ferrule::create<Instance>(allocator(), status, *this));
  if (instance == nullptr || !instance->allocate(status)) return nullptr;
  return instance;
}

class Backend final : public ferrule_backend {
 public:
  const char* name() const override { return kName; }

  std::unique_ptr<ferrule::DelegateProgram, Release> load(std::span<const std::byte> blob,
                                                          const Allocator& allocator,
                                                          Status& status) const override {
    std::unique_ptr<Program, Release> program(ferrule::create<Program>(allocator, status));
    if (program == nullptr || !program->read(blob, status)) return nullptr;
    return program;
  }
};

}  // namespace

const ferrule_backend* run_half() {
  static constexpr Backend kBackend;
  return &kBackend;
}

}  // namespace sparse
