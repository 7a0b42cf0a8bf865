#include "import/onnx/element_types.h"

#include <utility>

#include "ir/error.h"

namespace ferrule::onnx {

DType find_dtype(int64_t element_type) {
  // DType has ONNX's numbers.
  const bool in_range = element_type > 0 && element_type <= static_cast<int64_t>(DType::kBFloat16);
  return in_range && size_of(static_cast<DType>(element_type)) > 0 ? static_cast<DType>(element_type)
                                                                   : DType::kNone;
}

DType to_dtype(int64_t element_type) {
  const DType dtype = find_dtype(element_type);
  if (dtype == DType::kNone)
    unsupported("the element type {} is not supported", element_type_name(element_type));
  return dtype;
}

std::string element_type_name(int64_t element_type) {
  constexpr std::pair<int64_t, const char*> kForeign[] = {
      {0, "undefined"},     {8, "string"},          {14, "complex64"},  {15, "complex128"},
      {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"}, {19, "float8e5m2"}, {20, "float8e5m2fnuz"},
      {21, "uint4"},        {22, "int4"},           {23, "float4e2m1"}, {24, "float8e8m0"},
      {25, "uint2"},        {26, "int2"},           {27, "float6e2m3"}, {28, "float6e3m2"},
  };
  for (const auto& [number, name] : kForeign) {
    if (number == element_type) return name;
  }
  const DType dtype = find_dtype(element_type);
  return dtype != DType::kNone ? name_of(dtype) : fmt::format("number {}", element_type);
}

}  // namespace ferrule::onnx
