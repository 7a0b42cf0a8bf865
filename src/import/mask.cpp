#include "import/mask.h"

#include <algorithm>
#include <cctype>

namespace ferrule {

bool is_named_like_a_mask(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower.find("mask") != std::string::npos;
}

std::optional<size_t> find_mask(const ir::Graph& graph, const std::string& named) {
  const std::vector<std::string>& names = graph.input_names;
  std::vector<size_t> candidates;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!named.empty() && names[i] == named) return i;
    const bool is_state = std::ranges::count(graph.states, i, &ir::StatePair::input) > 0;
    if (!is_state && graph.body.parameters[i].rank() == 2 && is_named_like_a_mask(names[i]))
      candidates.push_back(i);
  }
  if (candidates.size() == 1) return candidates.front();
  for (const char* usual : {"attention_mask", "input_mask"}) {
    for (const size_t candidate : candidates) {
      if (names[candidate] == usual) return candidate;
    }
  }
  return std::nullopt;
}

}  // namespace ferrule
