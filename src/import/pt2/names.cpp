#include "import/pt2/names.h"

#include <algorithm>

namespace ferrule::pt2 {
namespace {

using Strings = std::vector<std::string>;

const Json* root_signature(const Json& graph_module) {
  const Json* calls = find_member(graph_module, "module_call_graph");
  return calls == nullptr || array_of(*calls).empty() ? nullptr
                                                      : find_member(array_of(*calls)[0], "signature");
}

/// The text holds a version and the root.
Json tree_in(const Json& signature, const std::string& key) {
  Json both = parse_json(string_of(member(signature, key)), key);
  if (array_of(both).size() != 2) invalid_file("the program is malformed: {} is no tree", key);
  return std::move(both[1]);
}

const Json::array_t& children_of(const Json& tree) { return array_of(member(tree, "children_spec")); }

Strings keys_in(const Json& context, size_t count) {
  // A dataclass lists the fields that hold something, and then those that are None.
  const bool is_nested = context.is_array() && !context.empty() && context[0].is_array();
  const Json& list = is_nested ? context[0] : context;
  const auto is_key = [](const Json& key) { return key.is_string() || key.is_number_integer(); };
  if (!list.is_array() || list.size() != count || !std::all_of(list.begin(), list.end(), is_key)) return {};
  Strings keys;
  for (const Json& key : list)
    keys.push_back(key.is_string() ? string_of(key) : std::to_string(integer_of(key)));
  return keys;
}

/// None where the children have only positions.
Strings keys_of(const Json& tree, const Json& graph_module) {
  const size_t count = children_of(tree).size();
  const Json* context = find_member(tree, "context");
  if (context == nullptr) return {};
  if (context->is_object()) {
    const Json* keys = find_member(*context, "dict_context");
    return keys != nullptr ? keys_in(*keys, count) : Strings();
  }
  if (!context->is_string()) return keys_in(*context, count);
  const Json* tuples = find_member(graph_module, "treespec_namedtuple_fields");
  if (const Json* tuple = tuples != nullptr ? find_member(*tuples, string_of(*context)) : nullptr)
    return keys_in(member(*tuple, "field_names"), count);
  return keys_in(Json::parse(string_of(*context), nullptr, false), count);
}

void add_leaves(const Json& tree, const Json& graph_module, const std::string& path, Strings& names,
                int depth) {
  require_shallow(depth);
  if (find_member(tree, "type") == nullptr) return names.push_back(path);
  const Strings keys = keys_of(tree, graph_module);
  for (size_t i = 0; i < children_of(tree).size(); ++i) {
    const std::string key = keys.empty() ? std::to_string(i) : keys[i];
    add_leaves(children_of(tree)[i], graph_module, path.empty() ? key : path + "_" + key, names, depth + 1);
  }
}

}  // namespace

Strings input_names(const Json& graph_module) {
  const Json* signature = root_signature(graph_module);
  if (signature == nullptr) return {};
  const Json tree = tree_in(*signature, "in_spec");
  if (children_of(tree).size() != 2) return {};
  const Json::array_t& positional = children_of(children_of(tree)[0]);
  const Json* arguments = find_member(*signature, "forward_arg_names");
  if (positional.size() > (arguments != nullptr ? array_of(*arguments).size() : 0)) return {};
  Strings names;
  for (size_t i = 0; i < positional.size(); ++i)
    add_leaves(positional[i], graph_module, string_of((*arguments)[i]), names, 0);
  add_leaves(children_of(tree)[1], graph_module, "", names, 0);
  return names;
}

Strings output_names(const Json& graph_module, size_t count) {
  Strings names;
  bool has_keys = false;
  if (const Json* signature = root_signature(graph_module)) {
    const Json tree = tree_in(*signature, "out_spec");
    has_keys = !keys_of(tree, graph_module).empty();
    add_leaves(tree, graph_module, has_keys ? "" : "output", names, 0);
  }
  if (names.size() == count && (has_keys || count > 1)) return names;
  names.clear();
  for (size_t i = 0; i < count; ++i) names.push_back(count == 1 ? "output" : fmt::format("output_{}", i));
  return names;
}

}  // namespace ferrule::pt2
