#include "export/coreml/mil.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "export/coreml/message.h"

namespace ferrule::coreml {
namespace {

// The fields of MIL.proto's messages.
enum ProgramField : uint8_t { kProgramVersion = 1, kProgramFunctions = 2 };
enum FunctionField : uint8_t { kFunctionInputs = 1, kFunctionOpset = 2, kFunctionBlocks = 3 };
enum BlockField : uint8_t { kBlockInputs = 1, kBlockOutputs = 2, kBlockOperations = 3 };
enum OperationField : uint8_t {
  kOpType = 1,
  kOpInputs = 2,
  kOpOutputs = 3,
  kOpBlocks = 4,
  kOpAttributes = 5
};
enum ArgumentField : uint8_t { kArgumentBindings = 1, kBindingName = 1 };
enum NamedTypeField : uint8_t { kNamedName = 1, kNamedType = 2 };
enum ValueTypeField : uint8_t { kTensorType = 1, kStateType = 5, kWrappedType = 1 };
enum TensorTypeField : uint8_t { kTensorElement = 1, kTensorRank = 2, kTensorDimensions = 3 };
enum DimensionField : uint8_t { kConstantDimension = 1, kUnknownDimension = 2, kDimensionSize = 1 };
enum ValueField : uint8_t { kValueType = 2, kValueImmediate = 3, kValueInFile = 5, kImmediateTensor = 1 };
enum FileValueField : uint8_t { kFileName = 1, kFileOffset = 2 };
enum TensorValueField : uint8_t { kFloats = 1, kInts = 2, kBools = 3, kStrings = 4, kBytes = 7, kValues = 1 };

Message type_message(const Variable& variable) {
  Message tensor;
  tensor.add_integer(kTensorElement, static_cast<int64_t>(variable.element));
  if (!variable.shape.empty()) tensor.add_integer(kTensorRank, std::ssize(variable.shape));
  for (const int64_t extent : variable.shape) {
    tensor.add(kTensorDimensions,
               extent == Variable::kUnknown
                   ? Message().add(kUnknownDimension, Message())
                   : Message().add(kConstantDimension, Message().add_integer(kDimensionSize, extent)));
  }
  const Message type = Message().add(kTensorType, tensor);
  return variable.is_state ? Message().add(kStateType, Message().add(kWrappedType, type)) : type;
}

Message declaration(const Variable& variable) {
  return Message().add(kNamedName, variable.name).add(kNamedType, type_message(variable));
}

Message named_operation(std::string_view type, std::string_view name) {
  return Message()
      .add(kOpType, type)
      .add_entry(kOpAttributes, "name", immediate_value({"", Element::kString}, name));
}

template <class T, class Source, class Convert>
std::string bytes_of_each(const std::vector<Source>& values, Convert convert) {
  std::string bytes(values.size() * sizeof(T), '\0');
  for (size_t i = 0; i < values.size(); ++i) {
    const T element = convert(values[i]);
    std::memcpy(&bytes[i * sizeof(T)], &element, sizeof(T));
  }
  return bytes;
}

}  // namespace

Element element_of(DType dtype) {
  if (dtype == DType::kBool) return Element::kBool;
  return is_float(dtype) ? Element::kFloat : Element::kInt;
}

const char* spelling_of(Element element) {
  if (is_real(element)) return element == Element::kHalf ? "fp16" : "fp32";
  return element == Element::kInt ? "int32" : "bool";
}

std::vector<int64_t> held_shape(const ir::Shape& shape) {
  std::vector<int64_t> extents;
  for (const ir::Size& extent : shape)
    extents.push_back(extent.is_constant() ? extent.constant() : Variable::kUnknown);
  if (extents.empty()) extents.push_back(1);
  return extents;
}

std::string element_bytes(const ir::Tensor& tensor, Element element) {
  using Limits = std::numeric_limits<int32_t>;
  switch (element) {
    case Element::kHalf:
      return bytes_of_each<Float16>(tensor.reals(), [](double x) { return Float16(static_cast<float>(x)); });
    case Element::kFloat:
      return bytes_of_each<float>(tensor.reals(), [](double x) { return static_cast<float>(x); });
    case Element::kInt:
      return bytes_of_each<int32_t>(tensor.integers(), [](int64_t x) {
        return static_cast<int32_t>(std::clamp<int64_t>(x, Limits::min(), Limits::max()));
      });
    default:
      return bytes_of_each<Bool>(tensor.integers(), [](int64_t x) { return Bool(x != 0); });
  }
}

std::string immediate_value(const Variable& type, std::string_view bytes) {
  Message values;
  TensorValueField field = kBytes;
  if (type.element == Element::kInt) {
    std::vector<int32_t> integers(bytes.size() / sizeof(int32_t));
    std::memcpy(integers.data(), bytes.data(), bytes.size());
    values.add_integers(kValues, integers);
    field = kInts;
  } else {
    // Packed floats and bools are their own bytes.
    values.add(kValues, bytes);
    if (type.element == Element::kFloat) field = kFloats;
    if (type.element == Element::kBool) field = kBools;
    if (type.element == Element::kString) field = kStrings;
  }
  return Message()
      .add(kValueType, type_message(type))
      .add(kValueImmediate, Message().add(kImmediateTensor, Message().add(field, values)))
      .bytes();
}

std::string value_in_weights(const Variable& type, uint64_t offset) {
  const Message place = Message()
                            .add(kFileName, "@model_path/weights/weight.bin")
                            .add_integer(kFileOffset, static_cast<int64_t>(offset));
  return Message().add(kValueType, type_message(type)).add(kValueInFile, place).bytes();
}

void Operations::add(std::string_view type, std::string_view name, const Arguments& arguments,
                     const Variables& outputs, const std::vector<std::string>& blocks) {
  Message operation = named_operation(type, name);
  for (const auto& [parameter, variables] : arguments) {
    Message argument;
    for (const Variable& variable : variables)
      argument.add(kArgumentBindings, Message().add(kBindingName, variable.name));
    operation.add_entry(kOpInputs, parameter, argument);
  }
  for (const Variable& output : outputs) operation.add(kOpOutputs, declaration(output));
  for (const std::string& block : blocks) operation.add(kOpBlocks, block);
  fields_ += Message().add(kBlockOperations, operation).bytes();
}

void Operations::add_constant(const Variable& output, const std::string& value) {
  Message operation = named_operation("const", output.name);
  operation.add_entry(kOpAttributes, "val", value).add(kOpOutputs, declaration(output));
  fields_ += Message().add(kBlockOperations, operation).bytes();
}

std::string Operations::as_block(const Variables& parameters, const Variables& results) const {
  Message block;
  for (const Variable& parameter : parameters) block.add(kBlockInputs, declaration(parameter));
  for (const Variable& result : results) block.add(kBlockOutputs, result.name);
  return block.bytes() + fields_;
}

std::string program_message(std::string_view opset, const Variables& inputs, const std::string& block) {
  Message function;
  for (const Variable& input : inputs) function.add(kFunctionInputs, declaration(input));
  function.add(kFunctionOpset, opset).add_entry(kFunctionBlocks, opset, block);
  return Message().add_integer(kProgramVersion, 1).add_entry(kProgramFunctions, "main", function).bytes();
}

}  // namespace ferrule::coreml
