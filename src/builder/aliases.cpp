#include "builder/aliases.h"

#include <algorithm>

#include "builder/dialect.h"
#include "builder/overloads.h"
#include "import/aten/operators.h"

namespace ferrule::aten {
namespace {

const std::string& mapped_or_same(const std::map<std::string, std::string>& names, const std::string& name) {
  const auto found = names.find(name);
  return found != names.end() ? found->second : name;
}

/// Empty unless the first argument is a value.
std::string first_argument(const Node& node) {
  const Variant variant = find_operator(node.target);
  std::string name;
  for_each_argument(node, [&](const Parameter& parameter, const Argument& argument) {
    if (&parameter == variant.op->schema.parameters.data() && argument.as<Reference>() != nullptr)
      name = argument.as<Reference>()->name;
  });
  return name;
}

std::string memory_format_of(const Node& node) {
  std::string format;
  for_each_argument(node, [&](const Parameter& parameter, const Argument& argument) {
    if (parameter.name == "memory_format" && argument.as<std::string>() != nullptr)
      format = *argument.as<std::string>();
  });
  return format;
}

/// Given that its owner is.
bool is_contiguous(const Tensor& tensor) {
  if (!tensor.is_view()) return true;
  const std::optional<Shape> strides = tensor.strides();
  const Shape shape = tensor.read().shape();
  Size dense = 1;
  for (size_t axis = shape.size(); strides && axis-- > 0; dense = dense * shape[axis]) {
    if (shape[axis] != 1 && (*strides)[axis] != dense) return false;
  }
  return strides.has_value();
}

/// Whether a reshape's result has strides in its argument's memory.
bool can_be_view(const Node& node, Inference& inference) {
  return inference.try_out(node).as<Tensor>()->strides().has_value();
}

}  // namespace

void Aliases::run(Node& node, Inference& inference) {
  const Variant variant = find_operator(node.target);
  const std::string base = first_argument(node);
  require_certain(node, base);
  const Sharing sharing =
      variant.may_alias() && !base.empty() ? sharing_of(node, base, inference) : Sharing::kAsDeclared;
  node.copies = sharing == Sharing::kCopies;
  const bool is_plain = node.copies || has_plain_result(node, inference);
  inference.run(node);

  const Item result = inference.evaluate(node.result);
  const bool is_same_tensor = variant.may_alias() && !is_functional(node.target);
  const bool is_view =
      variant.may_alias() && (result.as<Tensor>() == nullptr || result.as<Tensor>()->is_view());
  if (base.empty() || !(is_same_tensor || is_view || node.target == "_operator::getitem")) {
    if (!is_plain) of_unknown_strides_.insert(node.name);
    return;
  }
  const std::string owner = owners_[node.name] = mapped_or_same(owners_, base);
  if (sharing == Sharing::kUnknown) {
    possible_copies_.emplace(owner, ir::Origin{node.name, node.target}.describe());
    of_unknown_strides_.insert(owner);
  }
  if (!is_same_tensor) return;
  const std::string first = first_names_[node.name] = mapped_or_same(first_names_, base);
  if (!variant.writes(0)) reshaped_names_[first] = node.name;
}

const std::string& Aliases::current_name(const std::string& name) const {
  const auto found = reshaped_names_.find(mapped_or_same(first_names_, name));
  return found != reshaped_names_.end() ? found->second : name;
}

Aliases::Sharing Aliases::sharing_of(const Node& node, const std::string& base, Inference& inference) const {
  constexpr std::string_view kReshapes[] = {"aten::reshape", "aten::reshape_as", "aten::flatten.using_ints"};
  const std::string format = memory_format_of(node);
  const bool is_reshape = std::ranges::count(kReshapes, node.target) > 0;
  const bool wants_format = node.target == "aten::contiguous" || node.target == "aten::ravel" ||
                            (!format.empty() && format != "preserve_format");
  const Item item = inference.evaluate({Reference{base}});
  const auto* tensor = item.as<Tensor>();
  if (tensor == nullptr || (!is_reshape && !wants_format)) return Sharing::kAsDeclared;
  if (format.starts_with("channels_last") || of_unknown_strides_.contains(mapped_or_same(owners_, base)) ||
      !tensor->strides())
    return Sharing::kUnknown;
  if (is_contiguous(*tensor) || (is_reshape && can_be_view(node, inference))) return Sharing::kAsDeclared;
  // An extent that varies may turn out to be 1, or to leave no gaps.
  const bool is_certain = constant_extents(tensor->read().shape()) && constant_extents(*tensor->strides());
  return is_certain ? Sharing::kCopies : Sharing::kUnknown;
}

void Aliases::require_certain(const Node& node, const std::string& base) const {
  const std::string culprit = ir::Origin{node.name, node.target}.describe();
  const bool reads_strides =
      node.target.starts_with("aten::as_strided") || node.target.starts_with("aten::sym_stride");
  if (reads_strides && of_unknown_strides_.contains(mapped_or_same(owners_, base))) {
    unsupported(
        "{} depends on the strides of {}, which may not be row-major: clone it with the memory format "
        "\"contiguous_format\"",
        culprit, in_quotes(base));
  }
  const Variant variant = find_operator(node.target);
  for_each_argument(node, [&](const Parameter& parameter, const Argument& argument) {
    if (!variant.writes(static_cast<size_t>(&parameter - variant.op->schema.parameters.data()))) return;
    for_each_reference(argument, [&](const std::string& name) {
      const auto found = possible_copies_.find(mapped_or_same(owners_, name));
      if (found == possible_copies_.end()) return;
      unsupported(
          "{} changes memory that {} either shares or copies, as torch's strides decide: there, use "
          "aten::view to share it or aten::view_copy to copy it",
          culprit, found->second);
    });
  });
}

bool Aliases::has_plain_result(const Node& node, const Inference& inference) const {
  const std::string format = memory_format_of(node);
  if (!format.empty() && format != "preserve_format") return format == "contiguous_format";
  if (find_operator(node.target).kind == Variant::Kind::kCopy) return true;
  bool is_plain = node.target != "aten::empty_strided" && node.target != "aten::empty_permuted";
  for_each_reference(node, [&](const std::string& name) {
    const Item item = inference.evaluate({Reference{name}});
    const auto* tensor = item.as<Tensor>();
    if (!is_plain || tensor == nullptr || tensor->read().rank() < 2) return;
    is_plain = !of_unknown_strides_.contains(mapped_or_same(owners_, name)) && is_contiguous(*tensor);
  });
  return is_plain;
}

}  // namespace ferrule::aten
