#include "export/coreml/description.h"

#include <algorithm>

#include "export/coreml/metadata.h"
#include "ir/error.h"

namespace ferrule::coreml {
namespace {

// The fields of the messages of Model.proto and FeatureTypes.proto.
enum ModelField : uint16_t { kModelSpecification = 1, kModelDescription = 2, kModelProgram = 502 };
enum DescriptionField : uint8_t {
  kInputs = 1,
  kOutputs = 10,
  kStates = 13,
  kMetadata = 100,
  kUserDefined = 100
};
enum FeatureField : uint8_t { kFeatureName = 1, kFeatureType = 3 };
enum FeatureTypeField : uint8_t { kArrayFeature = 5, kStateFeature = 8, kStateArray = 1 };
enum ArrayField : uint8_t { kArrayShape = 1, kArrayElement = 2, kArrayRanges = 31, kSizeRanges = 1 };
enum SizeRangeField : uint8_t { kLowerBound = 1, kUpperBound = 2 };
enum ArrayElement : int32_t { kArrayOfHalves = 65552, kArrayOfFloats = 65568, kArrayOfInts = 131104 };

Message array_type(Element element, const std::vector<int64_t>& shape) {
  const ArrayElement real = element == Element::kHalf ? kArrayOfHalves : kArrayOfFloats;
  return Message()
      .add_integers(kArrayShape, shape)
      .add_integer(kArrayElement, is_real(element) ? real : kArrayOfInts);
}

Message feature(const Variable& port, FeatureTypeField kind, const Message& type) {
  return Message().add(kFeatureName, port.name).add(kFeatureType, Message().add(kind, type));
}

bool is_fixed(const Variable& port) { return std::ranges::count(port.shape, Variable::kUnknown) == 0; }

}  // namespace

void Description::add_input(const Variable& port, const std::string& name, ir::Value value) {
  Message array = array_type(port.element, port.shape);
  if (!is_fixed(port)) {
    // Core ML tries the default shape when it loads, and the least may be too small for the model's windows.
    std::vector<int64_t> largest;
    Message ranges;
    for (const ir::Size& extent : value.shape()) {
      const ir::Range range = extent.range();
      largest.push_back(range.max);
      ranges.add(kSizeRanges, Message()
                                  .add_integer(kLowerBound, std::max<int64_t>(range.min, 1))
                                  .add_integer(kUpperBound, range.max));
    }
    array = array_type(port.element, largest).add(kArrayRanges, ranges);
  }
  features_.add(kInputs, feature(port, kArrayFeature, array));
  note_differences(port, name, value);
}

void Description::add_output(const Variable& port, const std::string& name, ir::Value value) {
  const Message array = array_type(port.element, is_fixed(port) ? port.shape : std::vector<int64_t>());
  features_.add(kOutputs, feature(port, kArrayFeature, array));
  note_differences(port, name, value);
}

void Description::add_state(const Variable& port) {
  features_.add(kStates, feature(port, kStateFeature,
                                 Message().add(kStateArray, array_type(port.element, port.shape))));
}

void Description::add_metadata(std::string_view key, std::string_view value) {
  metadata_.add_entry(kUserDefined, key, printable(value));
}

void Description::note_differences(const Variable& port, const std::string& name, ir::Value value) {
  const auto note = [&](std::string_view key, std::string_view text) {
    add_metadata(std::string(key) + port.name, text);
  };
  if (name != port.name) note(kSourceNameKey, name);
  if (value.dtype() != DType::kFloat32 && value.dtype() != DType::kInt32)
    note(kSourceTypeKey, name_of(value.dtype()));
  if (value.rank() == 0) note(kSourceRankKey, "0");
}

std::string Description::model_message(int specification, const std::string& program) const {
  return Message()
      .add_integer(kModelSpecification, specification)
      .add(kModelDescription, Message(features_).add(kMetadata, metadata_))
      .add(kModelProgram, program)
      .bytes();
}

}  // namespace ferrule::coreml
