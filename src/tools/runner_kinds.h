// The runners by name.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/runners.hpp"

namespace ferrule::tools {

enum class RunnerKind { kLight, kModel, kHostConcat, kFusion, kPack };

/// Takes either name below, or PopRT's, which begins the class's with a small letter.
std::optional<RunnerKind> find_runner_kind(std::string_view name);
/// Throws for any other name.
RunnerKind runner_kind(std::string_view name);
/// As "host-concat".
const char* runner_name(RunnerKind kind);
/// As "HostConcatRunner".
const char* runner_class(RunnerKind kind);

/// A PackRunner for a method that takes sequences, and else a ModelRunner.
RunnerKind suited_runner(const Program& program, size_t method);

std::unique_ptr<Runner> make_runner(RunnerKind kind, const Program& program, const RunnerOptions& options);

/// What was counted between two readings.
RunnerStats counts_since(const RunnerStats& earlier, RunnerStats later);

/// Each field, with its name.
std::vector<std::pair<const char*, uint64_t>> named_counts(const RunnerStats& stats);

}  // namespace ferrule::tools
