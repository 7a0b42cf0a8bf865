#include "import/source_model.h"

namespace ferrule {

void refuse_operators(const std::map<std::string, int>& missing) {
  std::string list;
  for (const auto& [name, count] : missing) {
    list += fmt::format("{}{} ({} {})", list.empty() ? "" : ", ", name, count, count == 1 ? "node" : "nodes");
  }
  if (!missing.empty())
    unsupported("unsupported {}: {}", missing.size() == 1 ? "operator" : "operators", list);
}

}  // namespace ferrule
