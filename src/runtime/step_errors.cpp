#include "runtime/step_errors.h"

namespace ferrule {

bool passes_check(const fb::Check& check, SizeTable& sizes, Status& status) {
  if (sizes[check.condition()] != 0) return true;
  status.fail(FERRULE_INVALID_ARGUMENT);
  std::string_view rest = text(check.message());
  for (const int value : *check.values()) {
    const size_t place = rest.find('\1');
    if (place == std::string_view::npos) break;
    status.add(Printable{{rest.data(), place}, /*may_shorten=*/false}, sizes[value]);
    rest.remove_prefix(place + 1);
  }
  return status.add(Printable{rest, /*may_shorten=*/false});
}

bool blame_node(const fb::Step& step, Status& status) {
  const std::string_view origin = text(step.origin());
  // An origin is `name (Operator)`, and messages quote the name alone.
  const size_t split = origin.rfind(" (");
  if (split == std::string_view::npos) return !origin.empty() && status.within(Printable{origin});
  return status.within("node ", Quoted{{origin.data(), split}},
                       Printable{{origin.data() + split, origin.size() - split}});
}

}  // namespace ferrule
