// Compile options that are given with a program which is already compiled.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ferrule/compiler.hpp"
#include "tools/array.h"

namespace ferrule::tools {

/// It is no fault to repeat the options that a program was made with, as its description does. The lists hold
/// Python's keywords.
struct OptionFit {
  /// The program shows that it was compiled otherwise.
  std::vector<std::string> unmet;
  /// A program does not record these.
  std::vector<std::string> unverifiable;
  /// The shapes that fix a size which the method leaves open.
  std::map<std::string, Shape> noise_shapes;
};

OptionFit fit_options(const CompileOptions& options, const Program& program, size_t method);

}  // namespace ferrule::tools
