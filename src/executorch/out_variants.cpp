#include "executorch/out_variants.h"

#include <algorithm>

namespace ferrule::pte {
namespace {

struct Overloads {
  std::string_view name;
  std::string_view functional;
  std::string_view out;
};

constexpr std::string_view kOutSuffix = "_out";

/// Those that do not just end in "out".
constexpr Overloads kIrregular[] = {
    {"aten::add", "Tensor", "out"},
    {"aten::all", "", "all_out"},
    {"aten::all", "dim", "out"},
    {"aten::any", "", "all_out"},
    {"aten::any", "dim", "out"},
    {"aten::arange", "start_step", "start_out"},
    {"aten::div", "Tensor", "out"},
    {"aten::div", "Tensor_mode", "out_mode"},
    {"aten::empty", "memory_format", "out"},
    {"aten::max", "", "unary_out"},
    {"aten::max", "dim", "dim_max"},
    {"aten::max_pool2d_with_indices_backward", "", "grad_input"},
    {"aten::mean", "", "dtype_out"},
    {"aten::mean", "dim", "out"},
    {"aten::min", "", "unary_out"},
    {"aten::min", "dim", "dim_min"},
    {"aten::mul", "Tensor", "out"},
    {"aten::prod", "dim_int", "int_out"},
    {"aten::sort", "", "values"},
    {"aten::sort", "stable", "values_stable"},
    {"aten::std", "dim", "out"},
    {"aten::sub", "Tensor", "out"},
    {"aten::sum", "dim_IntList", "IntList_out"},
    {"aten::topk", "", "values"},
    {"aten::var", "dim", "out"},
    {"quantized_decomposed::choose_qparams", "tensor", "Tensor_out"},
    {"quantized_decomposed::dequantize_per_tensor", "tensor", "Tensor_out"},
    {"quantized_decomposed::quantize_per_tensor", "tensor", "Tensor_out"},
};

}  // namespace

std::string out_overload(std::string_view name, std::string_view functional) {
  for (const Overloads& row : kIrregular) {
    if (row.name == name && row.functional == functional) return std::string(row.out);
  }
  return functional.empty() ? "out" : std::string(functional).append(kOutSuffix);
}

std::string functional_overload(std::string_view name, std::string_view out) {
  for (const Overloads& row : kIrregular) {
    if (row.name == name && row.out == out) return std::string(row.functional);
  }
  if (out.ends_with(kOutSuffix)) out.remove_suffix(kOutSuffix.size());
  return std::string(out == "out" ? "" : out);
}

bool out_variant_takes(const aten::Schema& functional, const aten::Parameter& parameter) {
  const std::string& name = parameter.name;
  return std::ranges::count(functional.parameters, "pin_memory", &aten::Parameter::name) == 0 ||
         (name != "dtype" && name != "layout" && name != "device" && name != "pin_memory");
}

}  // namespace ferrule::pte
