#include "partition/placement.h"

#include <algorithm>

#include "partition/pattern.h"

namespace ferrule {
namespace {

bool glob_matches(std::string_view pattern, std::string_view text) {
  size_t at = 0;
  size_t star = std::string_view::npos;
  size_t star_text = 0;
  for (size_t i = 0; i < text.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      star = at++;
      star_text = i;
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == text[i])) {
      ++at;
      ++i;
    } else if (star != std::string_view::npos) {
      at = star + 1;
      i = ++star_text;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

}  // namespace

bool pattern_matches(std::string_view pattern, std::string_view name, std::string_view op) {
  return glob_matches(pattern, name) || glob_matches(pattern, op);
}

bool Pin::matches(const ir::Origin& origin) const { return pattern_matches(pattern, origin.name, origin.op); }

std::vector<const CompileBackend*> Placement::backends() const {
  std::vector<const CompileBackend*> all;
  const auto add = [&](const CompileBackend* backend) {
    if (backend != nullptr && std::ranges::count(all, backend) == 0) all.push_back(backend);
  };
  for (const auto& backend : preferred) add(backend.get());
  for (const Pin& pin : pins) add(pin.backend.get());
  return all;
}

const Pin* Placement::pin_of(const ir::Node& node) const {
  const ir::Origin origin = node.origin != nullptr ? *node.origin : ir::Origin();
  const auto found =
      std::find_if(pins.rbegin(), pins.rend(), [&](const Pin& pin) { return pin.matches(origin); });
  return found != pins.rend() ? &*found : nullptr;
}

}  // namespace ferrule
