// Which backends the user wants, and for which nodes.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/backend.h"

namespace ferrule {

struct Pin {
  /// partition/pattern.h explains it, and wishes.
  std::string pattern;
  /// Null is the CPU.
  std::shared_ptr<const CompileBackend> backend;
  bool is_wish = false;

  bool matches(const ir::Origin& origin) const;
};

struct Placement {
  /// In order of preference. The CPU takes what is left.
  std::vector<std::shared_ptr<const CompileBackend>> preferred;
  /// The last that matches a node decides.
  std::vector<Pin> pins;
  /// States that other methods use too, and that no backend may therefore keep to itself.
  std::set<std::string> shared_states;

  /// The preferred ones, and then those that only pins name.
  std::vector<const CompileBackend*> backends() const;
  /// Null if none matches.
  const Pin* pin_of(const ir::Node& node) const;
};

}  // namespace ferrule
