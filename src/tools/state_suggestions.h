// Finds the outputs that look like the next values of inputs.
#pragma once

#include <string>
#include <vector>

#include "ferrule/runtime.hpp"

namespace ferrule::tools {

struct StateSuggestion {
  std::string output;
  std::string input;
};

/// In the inputs' order. It judges by types, shapes, names and what is computed from what, so it is a guess.
std::vector<StateSuggestion> suggest_state(const Program& program, size_t method);

/// "--state h_out=h_in --state c_out=c_in", printable and quoted for a shell.
std::string state_flags(const std::vector<StateSuggestion>& suggestions);

}  // namespace ferrule::tools
