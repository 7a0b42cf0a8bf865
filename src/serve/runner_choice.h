// Which runner serves a program.
#pragma once

#include <optional>
#include <string>

#include "tools/runner_kinds.h"

namespace ferrule::serve {

using tools::RunnerKind;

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

}  // namespace ferrule::serve
