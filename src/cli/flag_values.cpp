// The small languages of the flags' values.
#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/parse_number.h"
#include "cli/array_files.h"
#include "cli/request.h"
#include "ferrule/description.hpp"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

using tools::Array;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// One use of a flag whose value is NAME=VALUE.
struct Assignment {
  Assignment(const char* flag, const char* example, const std::string& text)
      : refusal(std::string(flag) + " takes a value like " + example + ", not " + tools::in_quotes(text)) {
    // Both a name and a file's path may hold the sign.
    size_t sign = text.find('=');
    while (sign != text.rfind('=') && !exists(text.substr(sign + 1))) sign = text.find('=', sign + 1);
    require(sign != std::string::npos && sign > 0);
    name = text.substr(0, sign);
    value = text.substr(sign + 1);
  }

  void require(bool condition) const {
    if (!condition) throw UsageError(refusal);
  }

  template <class Map>
  void add_to(Map& map, typename Map::mapped_type entry) const {
    if (!map.emplace(name, std::move(entry)).second)
      throw UsageError(tools::in_quotes(name) + " is set twice");
  }

  std::string refusal;
  std::string name;
  std::string value;
};

/// Commas separate the sizes where a dimension's name holds an x. Nothing at all is a scalar's shape.
std::vector<Extent> parse_shape(const Assignment& flag) {
  std::vector<Extent> shape;
  if (flag.value.empty()) return shape;
  std::vector<std::string> sizes = split(flag.value, flag.value.find(',') != std::string::npos ? ',' : 'x');
  if (flag.value.ends_with(',')) sizes.pop_back();
  for (const std::string& size : sizes) {
    const std::optional<int64_t> number = parse_integer(size);
    flag.require(number ? *number >= 0 : size.find_first_not_of("0123456789.+- ") != std::string::npos);
    shape.push_back(number ? Extent(*number) : Extent(size));
  }
  return shape;
}

Bounds parse_bounds(const Assignment& flag) {
  const size_t dots = flag.value.find("..");
  const std::optional<int64_t> min = parse_integer(flag.value.substr(0, dots));
  const std::optional<int64_t> max =
      dots == std::string::npos ? min : parse_integer(flag.value.substr(dots + 2));
  flag.require(min && max && *min >= 0 && *min <= *max);
  return {*min, *max};
}

template <class T>
std::optional<Array> parse_numbers(const std::vector<std::string>& texts, ferrule_dtype dtype) {
  Array array = Array::zeros(dtype, texts.size() == 1 ? tools::Shape{} : tools::Shape{std::ssize(texts)});
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::optional<T> value = parse_number<T>(texts[i] == "true"    ? "1"
                                                   : texts[i] == "false" ? "0"
                                                                         : texts[i]);
    if (!value) return std::nullopt;
    std::memcpy(&array.bytes[i * sizeof(T)], &*value, sizeof(T));
  }
  return array;
}

ConstantInput parse_constant(const Assignment& flag) {
  const std::vector<std::string> texts = split(flag.value, ',');
  std::optional<Array> array = parse_numbers<int64_t>(texts, FERRULE_INT64);
  if (!array) array = parse_numbers<double>(texts, FERRULE_FLOAT64);
  if (!array) {
    flag.require(flag.value.ends_with(".npy") || exists(flag.value));
    array = read_npy(flag.value);
  }
  return {array->dtype, std::move(array->shape), std::move(array->bytes)};
}

/// The flags that set entries by name.
CompileOptions parse_entries(const CompileFlags& flags) {
  CompileOptions options;
  for (const std::string& text : flags.shapes) {
    const Assignment flag("--shape", "x=1x3x224x224 or x=batch,128", text);
    flag.add_to(options.shapes, parse_shape(flag));
  }
  for (const std::string& text : flags.dims) {
    const Assignment flag("--dim", "batch=1..64", text);
    flag.add_to(options.dims, parse_bounds(flag));
  }
  for (const std::string& text : flags.constants) {
    const Assignment flag("--const", "sr=16000, scales=1,0.5 or mask=mask.npy", text);
    flag.add_to(options.constants, parse_constant(flag));
  }
  std::map<std::string, bool> feeding_outputs;
  for (const std::string& text : flags.state) {
    const Assignment flag("--state", "h_out=h_in", text);
    flag.require(!flag.value.empty());
    flag.add_to(feeding_outputs, true);
    options.state.emplace_back(flag.name, flag.value);
  }
  for (const std::string& text : flags.stream) {
    const Assignment flag("--stream", "audio=2", text);
    const std::optional<int64_t> axis = parse_integer(flag.value);
    flag.require(axis.has_value());
    flag.add_to(options.stream, *axis);
  }
  return options;
}

/// A pattern that is given again takes its new place in the order.
void add_pin(const std::string& text, CompileOptions& options) {
  const size_t sign = text.rfind('=');
  if (sign == std::string::npos || sign == 0 || sign + 1 == text.size())
    throw UsageError("--place takes a value like 'Conv=xnnpack' or '/head/*=cpu', not " +
                     tools::in_quotes(text));
  const std::string pattern = text.substr(0, sign);
  std::erase_if(options.place, [&](const auto& pin) { return pin.first == pattern; });
  options.place.emplace_back(pattern, text.substr(sign + 1));
}

/// Keeps the entries of `described` whose names `entries` lacks.
template <class Map>
void override_entries(Map& described, Map& entries) {
  entries.merge(described);
  described = std::move(entries);
}

}  // namespace

std::optional<int64_t> parse_integer(std::string_view text) { return parse_number<int64_t>(text); }

CompileOptions parse_compile_flags(const CompileFlags& flags) {
  if (flags.description == "") throw UsageError("the description's name is empty");
  CompileOptions typed = parse_entries(flags);
  CompileOptions options = flags.description ? read_description(*flags.description) : CompileOptions();
  override_entries(options.shapes, typed.shapes);
  override_entries(options.dims, typed.dims);
  override_entries(options.constants, typed.constants);
  override_entries(options.stream, typed.stream);
  std::erase_if(options.state, [&](const auto& described) {
    return std::ranges::any_of(typed.state, [&](const auto& pair) {
      return pair.first == described.first || pair.second == described.second;
    });
  });
  options.state.insert(options.state.end(), typed.state.begin(), typed.state.end());
  if (!flags.outputs.empty()) options.outputs = flags.outputs;
  if (flags.sample_rate != 0) options.sample_rate = static_cast<uint32_t>(flags.sample_rate);
  if (flags.precision) options.precision = *flags.precision;
  if (flags.mask == "") throw UsageError("--mask is empty");
  if (flags.mask) options.mask = *flags.mask;
  if (flags.no_pack) options.pack = false;
  if (flags.pool) options.pool = *flags.pool;
  if (flags.normalize) options.normalize = true;
  if (flags.no_optimize) options.optimize = false;
  if (flags.fallback) options.fallback = true;
  for (const std::string& text : flags.place) add_pin(text, options);
  if (!flags.backends.empty()) options.backends.clear();
  for (const std::string& text : flags.backends) {
    for (const std::string& name : split(text, ',')) options.backends.push_back(name);
  }
  return options;
}

std::vector<std::string> typed_keywords(const CompileFlags& flags) {
  std::vector<std::string> keywords;
  if (!flags.constants.empty()) keywords.emplace_back("constants");
  if (!flags.weights.empty()) keywords.emplace_back("weights");
  if (flags.no_optimize) keywords.emplace_back("optimize");
  return keywords;
}

std::vector<tools::NamedArray> read_inputs(const std::vector<std::string>& flags) {
  std::vector<tools::NamedArray> inputs;
  for (const std::string& text : flags) {
    if (exists(text) || text.find('=') == std::string::npos) {
      for (tools::NamedArray& array : read_arrays(text)) inputs.push_back(std::move(array));
      continue;
    }
    const Assignment flag("--input", "x=x.npy or inputs.npz", text);
    std::vector<tools::NamedArray> arrays = read_arrays(flag.value);
    if (arrays.size() > 1) std::erase_if(arrays, [&](const auto& array) { return array.name != flag.name; });
    if (arrays.empty())
      throw Error(tools::printable(flag.value) + " has no array " + tools::in_quotes(flag.name));
    inputs.push_back({flag.name, std::move(arrays[0].array)});
  }
  return inputs;
}

}  // namespace ferrule::cli
