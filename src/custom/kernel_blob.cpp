#include "custom/operators.h"
#include "format/calls.h"

namespace ferrule::custom {
namespace {

class BlobWriter {
 public:
  template <class T>
  void put(std::span<const T> items) {
    const auto bytes = std::as_bytes(items);
    blob_.insert(blob_.end(), bytes.begin(), bytes.end());
  }

  template <class T>
  void put_one(const T& item) {
    put(std::span(&item, 1));
  }

  void put_attribute(const std::string& name, const Attribute& attribute) {
    const auto begin = [&](size_t count) {
      put_one(AttributeHeader{attribute.index(), name.size(), count});
      put_text(name);
    };
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (std::is_same_v<T, std::monostate>) {
            begin(0);
          } else if constexpr (std::is_same_v<T, std::string>) {
            begin(value.size());
            put_text(value);
          } else if constexpr (std::is_class_v<T>) {
            begin(value.size());
            put(std::span(value));
          } else {
            begin(1);
            put_one(static_cast<std::conditional_t<std::is_same_v<T, double>, double, int64_t>>(value));
          }
        },
        attribute);
  }

  std::vector<std::byte> finish() { return std::move(blob_); }

 private:
  void put_text(const std::string& text) {
    put(std::span(text));
    blob_.resize((blob_.size() / sizeof(uint64_t) + 1) * sizeof(uint64_t));
  }

  std::vector<std::byte> blob_;
};

template <ferrule_attribute_kind kKind, class T>
constexpr bool kHolds = std::is_same_v<std::variant_alternative_t<kKind, Attribute>, T>;

// An attribute's index is its kind.
static_assert(kHolds<FERRULE_ATTRIBUTE_BOOL, bool> && kHolds<FERRULE_ATTRIBUTE_INTEGER, int64_t> &&
              kHolds<FERRULE_ATTRIBUTE_DTYPE, ferrule_dtype> &&
              kHolds<FERRULE_ATTRIBUTE_INTEGERS, std::vector<int64_t>> &&
              kHolds<FERRULE_ATTRIBUTE_REAL, double> &&
              kHolds<FERRULE_ATTRIBUTE_REALS, std::vector<double>> &&
              kHolds<FERRULE_ATTRIBUTE_TEXT, std::string>);

}  // namespace

std::vector<std::byte> kernel_blob(const Use& use, size_t output_count) {
  BlobWriter writer;
  writer.put_one(KernelHeader{
      .inputs = use.is_present.size(), .outputs = output_count, .attributes = use.attributes.size()});
  for (const bool is_present : use.is_present) writer.put_one<uint64_t>(is_present ? 1 : 0);
  for (const auto& [name, attribute] : use.attributes) writer.put_attribute(name, attribute);
  return writer.finish();
}

}  // namespace ferrule::custom
