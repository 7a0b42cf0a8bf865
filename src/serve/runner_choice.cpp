#include "serve/runner_choice.h"

#include <algorithm>

#include "tools/wording.h"

namespace ferrule::serve {
namespace {

bool suits_packing(const Program& program, size_t method) {
  const ferrule_batching batching = program.batching(method);
  if (batching.why_not_packed == nullptr) return true;
  return batching.mask >= 0 &&
         program.ports(FERRULE_INPUT, method)[static_cast<size_t>(batching.mask)].shape[1] > 0;
}

std::string note_on(const Program& program, const RunnerChoice& choice) {
  if (choice.kind == RunnerKind::kFusion) return "methods: " + std::to_string(program.method_count());
  if (choice.kind == RunnerKind::kLight || choice.kind == RunnerKind::kHostConcat) return "not batched";
  const ferrule_batching batching = program.batching(choice.options.instance.method);
  if (choice.kind == RunnerKind::kPack && batching.why_not_packed == nullptr) {
    if (batching.why_padding_matters != nullptr)
      return "packed, with a client's padding kept: " + tools::printable(batching.why_padding_matters);
    return choice.options.drop_padding ? "packed"
                                       : "packed, with a client's padding kept: see --drop-padding";
  }
  if (batching.why_not_batched != nullptr)
    return "not batched: " + tools::printable(batching.why_not_batched);
  if (batching.mask < 0 || batching.why_not_packed == nullptr) return "batched";
  return "batched, but not packed: " + tools::printable(batching.why_not_packed);
}

}  // namespace

RunnerChoice choose_runner(const Program& program, const RunnerWishes& wishes) {
  RunnerChoice choice{.options = wishes.options};
  const size_t method = choice.options.instance.method = wishes.method.value_or(0);
  if (wishes.kind) {
    choice.kind = *wishes.kind;
  } else if (program.method_count() > 1 && !wishes.method) {
    choice.kind = RunnerKind::kFusion;
  } else if (suits_packing(program, method)) {
    choice.kind = RunnerKind::kPack;
  }
  choice.options.drop_padding =
      wishes.drop_padding ||
      std::ranges::none_of(program.ports(FERRULE_OUTPUT, method),
                           [](const ferrule_port& port) { return port.length_axis >= 0; });
  choice.note = note_on(program, choice);
  return choice;
}

}  // namespace ferrule::serve
