#include "export/coreml/table.h"

namespace ferrule::coreml {

Values call_many(ir::Builder& builder, std::vector<ir::Type> types, std::string_view op,
                 edge::GivenKeywords arguments) {
  edge::AtenCall made;
  made.target = fmt::format("{}{}", kMilPrefix, op);
  made.keywords = std::move(arguments);
  made.types = std::move(types);
  return edge::add_call(builder, std::move(made));
}

Value call(const Site& s, const ir::Type& type, std::string_view op, edge::GivenKeywords arguments) {
  return call_many(s.builder(), {type}, op, std::move(arguments)).front();
}

Values becomes(const Site& s, std::string_view op, edge::GivenKeywords arguments) {
  return {call(s, s.type(), op, std::move(arguments))};
}

Value alias(const Site& s, Value x, const ir::Type& type) { return call(s, type, kAlias, {{"x", x}}); }

std::string_view mil_operator(const ir::Node& node) {
  const auto* made = node.as<edge::AtenCall>();
  if (made == nullptr || !made->target.starts_with(kMilPrefix)) return {};
  return std::string_view(made->target).substr(kMilPrefix.size());
}

}  // namespace ferrule::coreml
