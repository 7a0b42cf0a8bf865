#include "import/inputs.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/limits.h"
#include "import/import.h"
#include "ir/budget.h"
#include "ir/ops/movement.h"

namespace ferrule {
namespace {

using Extents = std::vector<Extent>;

const std::string* name_in(const Extent& extent) { return std::get_if<std::string>(&extent); }

std::string describe(const Extents& extents) {
  std::string text;
  for (const Extent& extent : extents) {
    if (!text.empty()) text += ", ";
    text +=
        name_in(extent) != nullptr ? printable(*name_in(extent)) : std::to_string(std::get<int64_t>(extent));
  }
  return "[" + text + "]";
}

bool fits(const Extents& given, const Extents& declared) {
  return std::ranges::equal(given, declared, [](const Extent& a, const Extent& b) {
    return name_in(a) != nullptr || name_in(b) != nullptr || a == b;
  });
}

/// Refuses to round or wrap a value on its way to an integer or a bool.
ir::Tensor convert(const ConstantInput& constant, DType dtype) {
  const auto given_dtype = static_cast<DType>(constant.dtype);
  if (size_of(given_dtype) == 0) fail("its element type is unknown");
  ir::Tensor given(given_dtype, constant.shape, constant.bytes);
  if (given_dtype == dtype) return given;
  const std::vector<double> reals = given.reals();
  ir::Tensor converted = is_float(given_dtype) || is_float(dtype)
                             ? ir::Tensor::from_reals(reals, constant.shape, dtype)
                             : ir::Tensor::from_integers(given.integers(), constant.shape, dtype);
  if (is_float(dtype)) return converted;
  const std::vector<double> kept = converted.reals();
  for (size_t i = 0; i < reals.size(); ++i) {
    if (kept[i] != reals[i]) fail("the input is {}, which cannot hold {}", name_of(dtype), reals[i]);
  }
  return converted;
}

class InputBinder {
 public:
  InputBinder(const CompileOptions& options, const Ties& ties, ir::Builder& builder)
      : options_(options), ties_(ties), builder_(builder) {}

  /// Takes the shape that an option gives `input`, and notes what that says about its dimensions.
  void apply_options(DeclaredInput& input) {
    if (const auto given = options_.shapes.find(input.name); given != options_.shapes.end()) {
      const Extents shape = with_declared_length(input, given->second);
      if (input.shape && !fits(shape, *input.shape)) {
        fail("--shape gives input {} the shape {}, but the model declares {}", in_quotes(input.name),
             describe(given->second), describe(*input.shape));
      }
      replace_shape(input, shape, "--shape");
    }
    if (const auto given = options_.constants.find(input.name); given != options_.constants.end()) {
      const Extents shape(given->second.shape.begin(), given->second.shape.end());
      if (!input.shape || fits(shape, *input.shape)) replace_shape(input, shape, "--const");
    }
  }

  BoundInput bind(const DeclaredInput& input) {
    if (input.dtype == DType::kNone) {
      unsupported("input {} has the type {}, which is not supported", in_quotes(input.name),
                  input.foreign_type);
    }
    if (!input.shape) {
      unsupported("the model does not say how many axes input {} has: give its shape with --shape",
                  in_quotes(input.name));
    }
    require_within(&ferrule_limits::rank, input.shape->size(),
                   "input " + in_quotes(input.name) + " has {} axes");
    BoundInput bound{input.name, {}, options_.shapes.contains(input.name) ? "--shape" : ""};
    Extents extents;
    for (const Extent& extent : *input.shape) extents.push_back(settle(extent, bound.set_by));

    if (const auto given = options_.constants.find(input.name); given != options_.constants.end()) {
      try {
        return {input.name, make_constant(convert(given->second, input.dtype), extents), "--const"};
      } catch (const Error& error) {
        throw within("--const " + in_quotes(input.name), error);
      }
    }
    ir::Shape shape;
    const std::optional<size_t> time = time_axis(input.name, extents.size());
    for (const Extent& extent : extents) {
      shape.push_back(shape.size() == time ? signal_length((*input.shape)[shape.size()])
                                           : size_of_extent(extent, {input.name, shape.size()}));
    }
    if (time) builder_.graph().input_timing[input.name].axis = static_cast<int>(*time);
    bound.value = builder_.graph().add_input(input.name, {input.dtype, shape});
    return bound;
  }

 private:
  /// What an option put in a dimension's place. Inputs may share a name but not a size: then nothing follows.
  struct Replacement {
    Extent extent;
    std::string_view set_by;
    bool agreed = true;
  };

  std::optional<size_t> time_axis(const std::string& input, size_t rank) const {
    const auto streamed = options_.stream.find(input);
    if (streamed == options_.stream.end()) return std::nullopt;
    const int64_t axis = streamed->second;
    const auto axes = static_cast<int64_t>(rank);
    if (axis < -axes || axis >= axes)
      fail("--stream names axis {} of input {}, which has {} axes", axis, in_quotes(input), axes);
    return static_cast<size_t>(axis < 0 ? axis + axes : axis);
  }

  /// On a time axis, --shape speaks of a block. The model is still read as one of the whole signal.
  Extents with_declared_length(const DeclaredInput& input, Extents given) const {
    if (const std::optional<size_t> time = time_axis(input.name, given.size()))
      given[*time] = input.shape && *time < input.shape->size() ? (*input.shape)[*time] : kBlockDimension;
    return given;
  }

  /// Streamed inputs share one. It is taken to be long, which settles what a model does about short signals.
  ir::Size signal_length(const Extent& declared) {
    constexpr int64_t kLongSignal = 1 << 16;
    if (name_in(declared) == nullptr) return std::get<int64_t>(declared);
    if (!signal_length_)
      signal_length_ = builder_.graph().new_dimension(*name_in(declared), {kLongSignal, kInt64Max});
    return *signal_length_;
  }

  void replace_shape(DeclaredInput& input, const Extents& given, std::string_view flag) {
    for (size_t axis = 0; input.shape && axis < given.size(); ++axis) {
      const std::string* name = name_in((*input.shape)[axis]);
      if (name == nullptr || given[axis] == (*input.shape)[axis]) continue;
      Replacement& known = replacements_.try_emplace(*name, Replacement{given[axis], flag}).first->second;
      known.agreed = known.agreed && known.extent == given[axis];

      const auto bounds = options_.dims.find(*name);
      if (bounds == options_.dims.end()) continue;
      if (const std::string* new_name = name_in(given[axis])) {
        fail("--dim bounds {}, but {} renames it: bound {}", in_quotes(*name), flag, in_quotes(*new_name));
      }
      const int64_t size = std::get<int64_t>(given[axis]);
      if (size < bounds->second.min || size > bounds->second.max) {
        fail("{} sets dimension {} to {}, outside the {}..{} of --dim", flag, in_quotes(*name), size,
             bounds->second.min, bounds->second.max);
      }
    }
    if (flag == "--shape") {
      for (const Extent& extent : given) {
        if (name_in(extent) != nullptr) chosen_names_.insert(*name_in(extent));
      }
    }
    input.shape = given;
  }

  Extent settle(Extent extent, std::string_view& set_by) const {
    if (name_in(extent) == nullptr) return extent;
    if (const auto found = replacements_.find(*name_in(extent));
        found != replacements_.end() && found->second.agreed && !chosen_names_.contains(found->first)) {
      extent = found->second.extent;
      if (set_by.empty()) set_by = found->second.set_by;
    }
    if (name_in(extent) == nullptr) return extent;
    const auto bounds = options_.dims.find(*name_in(extent));
    if (bounds == options_.dims.end()) return extent;
    if (set_by.empty()) set_by = "--dim";
    return bounds->second.min == bounds->second.max ? Extent(bounds->second.min) : extent;
  }

  ir::Size size_of_extent(const Extent& extent, const InputAxis& axis) {
    const std::string* name = name_in(extent);
    if (name == nullptr) return std::get<int64_t>(extent);
    const auto tie = ties_.find(axis);
    const bool is_trusted = tie == ties_.end() || chosen_names_.contains(*name);
    const auto [entry, is_new] = dimensions_.try_emplace({*name, is_trusted ? -1 : tie->second});
    if (is_new) {
      const auto bounds = options_.dims.find(*name);
      entry->second = bounds == options_.dims.end()
                          ? builder_.graph().new_dimension(*name)
                          : builder_.graph().new_dimension(*name, {bounds->second.min, bounds->second.max});
    }
    return entry->second;
  }

  ir::Value make_constant(const ir::Tensor& values, const Extents& extents) {
    ir::Shape shape;
    for (const Extent& extent : extents) {
      if (name_in(extent) != nullptr) {
        fail("the input has the shape {}: give values of that rank, or fix it with --shape",
             describe(extents));
      }
      shape.emplace_back(std::get<int64_t>(extent));
    }
    const ir::Value constant = builder_.constant(values);
    if (constant.shape() == shape) return constant;
    if (values.count() == 1) return broadcast(reshape(constant, {}), shape);
    if (constant.rank() == 1 && product(shape) == values.count()) return reshape(constant, shape);
    fail("the values have the shape {}, but the input has {}", to_string(constant.shape()),
         describe(extents));
  }

  const CompileOptions& options_;
  const Ties& ties_;
  ir::Builder& builder_;
  std::map<std::string, Replacement> replacements_;
  /// Names that --shape itself uses, and which therefore stay.
  std::set<std::string> chosen_names_;
  std::map<std::pair<std::string, int>, ir::Size> dimensions_;
  std::optional<ir::Size> signal_length_;
};

}  // namespace

std::vector<DeclaredInput> named_inputs(const SourceModel& model) {
  std::vector<DeclaredInput> inputs = model.inputs();
  std::set<Extent> taken;
  for (const DeclaredInput& input : inputs) {
    if (input.shape) taken.insert(input.shape->begin(), input.shape->end());
  }
  for (DeclaredInput& input : inputs) {
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      Extent& extent = (*input.shape)[axis];
      if (name_in(extent) == nullptr || !name_in(extent)->empty()) continue;
      std::string name = fmt::format("{}_{}", input.name, axis);
      while (!taken.insert(name).second) name += '_';
      extent = name;
    }
  }
  return inputs;
}

Ties loosest_ties(const SourceModel& model, const CompileOptions& options) {
  const std::vector<DeclaredInput> inputs = named_inputs(model);
  std::set<Extent> of_states;
  for (const DeclaredInput& input : inputs) {
    const auto is_fed = [&](const auto& state) { return state.second == input.name; };
    if (input.shape && std::ranges::any_of(options.state, is_fed))
      of_states.insert(input.shape->begin(), input.shape->end());
  }
  Ties ties;
  for (const DeclaredInput& input : inputs) {
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if (!of_states.contains((*input.shape)[axis]))
        ties.emplace(InputAxis{input.name, axis}, static_cast<int>(ties.size()));
    }
  }
  return ties;
}

std::vector<BoundInput> bind_inputs(const SourceModel& model, const CompileOptions& options, const Ties& ties,
                                    ir::Builder& builder) {
  std::vector<DeclaredInput> inputs = named_inputs(model);
  std::erase_if(inputs, [&](const DeclaredInput& input) {
    return input.has_default && !options.constants.contains(input.name);
  });
  InputBinder binder(options, ties, builder);
  for (DeclaredInput& input : inputs) binder.apply_options(input);
  std::vector<BoundInput> bound;
  bound.reserve(inputs.size());
  for (const DeclaredInput& input : inputs) bound.push_back(binder.bind(input));
  return bound;
}

}  // namespace ferrule
