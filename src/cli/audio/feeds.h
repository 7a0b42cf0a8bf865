// What each input of a model gets while a sound file plays. None gets noise.
#pragma once

#include <string>
#include <vector>

#include "ferrule/compiler.hpp"
#include "tools/array.h"

namespace ferrule::cli {

struct Feeds {
  size_t audio = 0;
  /// For each input. The audio's is empty.
  std::vector<tools::Array> values;
  std::vector<tools::NamedArray> initial_state;
  /// What the user might not expect, as printable lines.
  std::vector<std::string> notes;
};

/// Throws, with the flags to add, if an input is left without a value.
Feeds choose_feeds(const Program& program, size_t method, std::vector<tools::NamedArray> given, int rate);

/// Throws if anything says that the model is meant for another rate than the file at `path` has.
void check_sample_rate(const Program& program, size_t method, const CompileOptions& options,
                       const Feeds& feeds, const std::string& path, int rate);

}  // namespace ferrule::cli
