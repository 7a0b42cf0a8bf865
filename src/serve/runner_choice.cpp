#include "serve/runner_choice.h"

#include <algorithm>
#include <cctype>

#include "tools/wording.h"

namespace ferrule::serve {
namespace {

constexpr const char* kRunnerNames[] = {"LightRunner", "ModelRunner", "HostConcatRunner", "FusionRunner",
                                        "PackRunner"};

std::string letters_of(std::string_view text) {
  std::string letters;
  for (const char c : text) {
    if (c != '-' && c != '_') letters += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return letters;
}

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

std::optional<RunnerKind> parse_runner_kind(std::string_view text) {
  const std::string given = letters_of(text);
  for (size_t kind = 0; kind < std::size(kRunnerNames); ++kind) {
    const std::string name = letters_of(kRunnerNames[kind]);
    if (given == name || given + "runner" == name) return static_cast<RunnerKind>(kind);
  }
  return std::nullopt;
}

const char* runner_name(RunnerKind kind) { return kRunnerNames[static_cast<size_t>(kind)]; }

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

std::unique_ptr<Runner> make_runner(const Program& program, const RunnerChoice& choice) {
  switch (choice.kind) {
    case RunnerKind::kLight:
      return std::make_unique<LightRunner>(program, choice.options);
    case RunnerKind::kHostConcat:
      return std::make_unique<HostConcatRunner>(program, choice.options);
    case RunnerKind::kFusion:
      return std::make_unique<FusionRunner>(program, choice.options);
    case RunnerKind::kPack:
      return std::make_unique<PackRunner>(program, choice.options);
    case RunnerKind::kModel:
      break;
  }
  return std::make_unique<ModelRunner>(program, choice.options);
}

}  // namespace ferrule::serve
