// Which of several models a request is for.
#pragma once

#include "runners/method.h"

namespace ferrule::runners {

struct ModelChoice {
  size_t model = 0;
  /// Under the model's own names, and without the one that picked it.
  std::vector<Input> inputs;
  /// For the outputs' names: such as "graph1/", or empty.
  std::string prefix;
};

void check_model(uint64_t model, size_t count);

/// Throws if nothing picks a model, or if two things pick different ones.
ModelChoice choose_model(std::span<const Method> methods, std::span<const Input> inputs,
                         const RequestOptions& options);

}  // namespace ferrule::runners
