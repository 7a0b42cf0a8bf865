#include "runners/fusion.h"

#include <algorithm>
#include <cstring>

#include "runners/errors.h"
#include "runners/sequence.h"

namespace ferrule::runners {
namespace {

constexpr std::string_view kIndexInput = "index";

/// The model that the parts of a request have named so far.
class Pick {
 public:
  /// `source` is "its index" or the like, or else `input` is an input's name.
  void add(size_t picked, const char* source, std::string_view input = {}) {
    if (model && *model != picked) {
      throw Error("the request is for model " + std::to_string(*model) + " by " + describe(source_, input_) +
                  ", but for model " + std::to_string(picked) + " by " + describe(source, input));
    }
    model = picked;
    source_ = source;
    input_ = input;
  }

  std::optional<size_t> model;

 private:
  static std::string describe(const char* source, std::string_view input) {
    return source != nullptr ? source : "its input " + in_quotes(input);
  }

  const char* source_ = nullptr;
  std::string_view input_;
};

struct Prefix {
  size_t model = 0;
  size_t length = 0;
};

/// Names may hold slashes, and a method may be called "graph1". So a reading that leads to an input wins.
std::optional<Prefix> find_prefix(std::span<const Method> methods, std::string_view name) {
  std::optional<Prefix> found;
  for (const bool by_number : {true, false}) {
    for (size_t model = 0; model < methods.size(); ++model) {
      const std::string numbered = "graph" + std::to_string(model);
      const std::string_view start = by_number ? numbered : methods[model].name;
      if (name.size() <= start.size() + 1 || !name.starts_with(start) || name[start.size()] != '/') continue;
      const Prefix prefix{model, start.size() + 1};
      if (methods[model].has_input(name.substr(prefix.length))) return prefix;
      found = found.value_or(prefix);
    }
  }
  return found;
}

template <class T>
uint64_t read_index_as(const void* data) {
  T value;
  std::memcpy(&value, data, sizeof(value));
  if (std::cmp_less(value, 0)) throw Error("input \"index\" is negative: models count from 0");
  return static_cast<uint64_t>(value);
}

uint64_t read_index(const ferrule_tensor& tensor) {
  const bool has_shape = tensor.rank == 0 || (tensor.rank <= FERRULE_MAX_RANK && tensor.shape != nullptr);
  if (has_shape && tensor.data != nullptr &&
      std::all_of(tensor.shape, tensor.shape + tensor.rank, [](int64_t extent) { return extent == 1; })) {
    switch (tensor.dtype) {
      case FERRULE_INT8:
        return read_index_as<int8_t>(tensor.data);
      case FERRULE_UINT8:
        return read_index_as<uint8_t>(tensor.data);
      case FERRULE_INT16:
        return read_index_as<int16_t>(tensor.data);
      case FERRULE_UINT16:
        return read_index_as<uint16_t>(tensor.data);
      case FERRULE_INT32:
        return read_index_as<int32_t>(tensor.data);
      case FERRULE_UINT32:
        return read_index_as<uint32_t>(tensor.data);
      case FERRULE_INT64:
        return read_index_as<int64_t>(tensor.data);
      case FERRULE_UINT64:
        return read_index_as<uint64_t>(tensor.data);
      default:
        break;
    }
  }
  throw Error("input \"index\" picks a model, so it must hold one integer");
}

/// Whether it picks a model that has all the other inputs as they are named. A slash in those is then no
/// prefix.
bool index_fits_names(std::span<const Method> methods, const Input& index, std::span<const Input> inputs) {
  uint64_t model = 0;
  if (error_from([&] { model = read_index(index.tensor); }) || model >= methods.size()) return false;
  return std::ranges::all_of(
      inputs, [&](const Input& input) { return methods[model].has_input(input.name) == (&input != &index); });
}

void pick_by_input(std::span<const Method> methods, const Input& index, Pick& pick,
                   std::vector<Input>& inputs) {
  const bool has_own =
      std::ranges::any_of(inputs, [](const Input& input) { return input.name == kIndexInput; });
  if (pick.model && methods[*pick.model].has_input(kIndexInput) && !has_own) return inputs.push_back(index);
  const uint64_t model = read_index(index.tensor);
  check_model(model, methods.size());
  pick.add(static_cast<size_t>(model), nullptr, kIndexInput);
  if (methods[*pick.model].has_input(kIndexInput) && !has_own) {
    throw Error("model " + std::to_string(model) + " has an input \"index\" of its own: name that one graph" +
                std::to_string(model) + "/index, or pick the model by the request's index");
  }
}

}  // namespace

void check_model(uint64_t model, size_t count) {
  if (model >= count)
    throw Error("there is no model " + std::to_string(model) + ": the runner has " + std::to_string(count));
}

ModelChoice choose_model(std::span<const Method> methods, std::span<const Input> inputs,
                         const RequestOptions& options) {
  Pick pick;
  if (options.index) pick.add(*options.index, "its index");
  if (options.sequence != nullptr) pick.add(options.sequence->model, "its sequence");
  if (methods.size() == 1) pick.add(0, "the program");

  ModelChoice choice;
  choice.inputs.reserve(inputs.size());
  const Input* index = nullptr;
  for (const Input& input : inputs) {
    if (input.name == kIndexInput) {
      if (index != nullptr) throw Error("input \"index\" is given twice");
      index = &input;
    }
  }
  if (index != nullptr && !pick.model && index_fits_names(methods, *index, inputs))
    pick_by_input(methods, *std::exchange(index, nullptr), pick, choice.inputs);

  for (const Input& input : inputs) {
    if (input.name == kIndexInput) continue;
    const bool is_plain = input.name.find('/') == std::string_view::npos ||
                          (pick.model && methods[*pick.model].has_input(input.name));
    const std::optional<Prefix> prefix = is_plain ? std::nullopt : find_prefix(methods, input.name);
    choice.inputs.push_back({input.name.substr(prefix ? prefix->length : 0), input.tensor});
    if (!prefix) continue;
    pick.add(prefix->model, nullptr, input.name);
    if (choice.prefix.empty()) choice.prefix = input.name.substr(0, prefix->length);
  }
  if (index != nullptr) pick_by_input(methods, *index, pick, choice.inputs);
  if (!pick.model) {
    throw Error("the request picks none of the " + std::to_string(methods.size()) +
                " models: give an index, or name the inputs as graph0/NAME, with a number from 0 to " +
                std::to_string(methods.size() - 1));
  }
  choice.model = *pick.model;
  return choice;
}

}  // namespace ferrule::runners
