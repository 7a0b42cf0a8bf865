#include "import/pt2/strides.h"

#include <algorithm>

#include "base/checked.h"

namespace ferrule::pt2 {
namespace {

struct Run {
  int64_t count;
  int64_t stride;

  bool operator==(const Run&) const = default;
};

/// The axes, with neighbours merged where their elements lie evenly. A view visits the same places in the
/// same order as its base does, and so has the same runs.
std::optional<std::vector<Run>> runs_of(const Json& tensor) {
  const auto sizes = example_sizes(member(tensor, "sizes"));
  const auto strides = example_sizes(member(tensor, "strides"));
  if (!sizes || !strides || sizes->size() != strides->size()) return std::nullopt;
  std::vector<Run> runs;
  for (size_t axis = sizes->size(); axis-- > 0;) {
    const Run run{(*sizes)[axis], (*strides)[axis]};
    if (run.count == 1) continue;
    if (runs.empty() || run.stride != saturating_mul(runs.back().count, runs.back().stride)) {
      runs.push_back(run);
    } else {
      runs.back().count = saturating_mul(runs.back().count, run.count);
    }
  }
  return runs;
}

}  // namespace

bool had_to_copy(std::string_view target, const Json& operand, const Json& result) {
  constexpr std::string_view kMayCopy[] = {"aten::reshape", "aten::reshape_as", "aten::flatten",
                                           "aten::ravel",   "aten::contiguous", "aten::to",
                                           "aten::type_as"};
  if (std::ranges::count(kMayCopy, target.substr(0, target.find('.'))) == 0) return false;
  if (integer_of(member(operand, "dtype")) != integer_of(member(result, "dtype"))) return true;
  const auto before = runs_of(operand);
  const auto after = runs_of(result);
  return before && after && *before != *after;
}

}  // namespace ferrule::pt2
