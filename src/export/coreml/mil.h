// MIL, the language of an ML Program, as the messages of Core ML's MIL.proto. A std::string that is not a
// name holds a message.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace ferrule::coreml {

inline constexpr int kMostAxes = 5;
/// float16 holds every integer up to this.
inline constexpr int kLargestWholeHalf = 2048;

/// The numbers are MIL.proto's.
enum class Element : uint8_t { kBool = 1, kString = 2, kHalf = 10, kFloat = 11, kInt = 23 };

constexpr bool is_real(Element element) { return element == Element::kHalf || element == Element::kFloat; }
constexpr bool fits_int32(int64_t x) { return x == static_cast<int32_t>(x); }
/// Every integer is held as int32, and every float as float32.
Element element_of(DType dtype);
/// As the operator cast takes it.
const char* spelling_of(Element element);

/// What a float may hold, which tells a program in float16 where to use float32.
enum class Reach : uint8_t {
  kHalf,
  kExact,  ///< needs float32 until it meets a value that does not, as what comes from integers does
  kLarge,  ///< may lie beyond float16's range
};

struct Variable {
  static constexpr int64_t kUnknown = -1;

  std::string name;
  Element element = Element::kFloat;
  std::vector<int64_t> shape;
  Reach reach = Reach::kHalf;
  bool is_state = false;
};

using Variables = std::vector<Variable>;
/// By parameter. Only a tuple has more than one variable.
using Arguments = std::vector<std::pair<std::string, Variables>>;

/// A scalar of the IR is held as a vector of one element, since ports cannot be scalars.
std::vector<int64_t> held_shape(const ir::Shape& shape);

/// Row-major elements in the byte order of a file. Integers saturate.
std::string element_bytes(const ir::Tensor& tensor, Element element);
std::string immediate_value(const Variable& type, std::string_view bytes);
std::string value_in_weights(const Variable& type, uint64_t offset);

class Operations {
 public:
  void add(std::string_view type, std::string_view name, const Arguments& arguments, const Variables& outputs,
           const std::vector<std::string>& blocks);
  void add_constant(const Variable& output, const std::string& value);

  std::string as_block(const Variables& parameters, const Variables& results) const;

 private:
  std::string fields_;
};

/// A program whose one function is "main".
std::string program_message(std::string_view opset, const Variables& inputs, const std::string& block);

}  // namespace ferrule::coreml
