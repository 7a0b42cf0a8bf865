// Which runner serves a program.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ferrule/runners.hpp"

namespace ferrule::serve {

enum class RunnerKind { kLight, kModel, kHostConcat, kFusion, kPack };

/// Takes "pack", "packRunner" or "PackRunner", and likewise for the others.
std::optional<RunnerKind> parse_runner_kind(std::string_view text);
const char* runner_name(RunnerKind kind);

struct RunnerWishes {
  RunnerOptions options;
  std::optional<RunnerKind> kind;
  /// Without it, a program with several methods is served whole.
  std::optional<size_t> method;
  /// Even where an output then has zeros in place of its values at padded positions.
  bool drop_padding = false;
};

struct RunnerChoice {
  RunnerKind kind = RunnerKind::kModel;
  RunnerOptions options;
  /// What it does with requests, for the log.
  std::string note;
};

RunnerChoice choose_runner(const Program& program, const RunnerWishes& wishes);
std::unique_ptr<Runner> make_runner(const Program& program, const RunnerChoice& choice);

}  // namespace ferrule::serve
