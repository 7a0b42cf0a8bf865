#include "serve/datatypes.h"

#include <utility>

#include "ferrule/error.hpp"
#include "serve/wording.h"

namespace ferrule::serve {
namespace {

constexpr std::pair<ferrule_dtype, std::string_view> kDatatypes[] = {
    {FERRULE_FLOAT32, "FP32"},  {FERRULE_FLOAT64, "FP64"},  {FERRULE_FLOAT16, "FP16"},
    {FERRULE_BFLOAT16, "BF16"}, {FERRULE_INT8, "INT8"},     {FERRULE_INT16, "INT16"},
    {FERRULE_INT32, "INT32"},   {FERRULE_INT64, "INT64"},   {FERRULE_UINT8, "UINT8"},
    {FERRULE_UINT16, "UINT16"}, {FERRULE_UINT32, "UINT32"}, {FERRULE_UINT64, "UINT64"},
    {FERRULE_BOOL, "BOOL"}};

}  // namespace

std::string_view datatype_name(ferrule_dtype dtype) {
  for (const auto& [each, name] : kDatatypes) {
    if (each == dtype) return name;
  }
  return "INVALID";
}

ferrule_dtype parse_datatype(std::string_view name) {
  for (const auto& [dtype, each] : kDatatypes) {
    if (each == name) return dtype;
  }
  std::string known;
  for (const auto& datatype : kDatatypes) known.append(known.empty() ? "" : ", ").append(datatype.second);
  throw Error("the datatype " + cited(name) + " is not supported; these are: " + known);
}

}  // namespace ferrule::serve
