// One model of a server: its runner, its open sequences and its counts.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/runners.hpp"
#include "serve/infer_request.h"
#include "serve/reply.h"
#include "serve/runner_choice.h"
#include "serve/sequences.h"
#include "serve/tally.h"

namespace ferrule::serve {

class Model {
 public:
  Model(std::string name, const Program& program, const RunnerChoice& choice, const Limits& limits);

  /// May be called from any thread. It throws before any state has changed, if the request is wrong.
  Reply infer(const InferRequest& request);

  const std::string& name() const { return name_; }
  const RunnerChoice& choice() const { return choice_; }
  const Runner& runner() const { return *runner_; }
  /// The indices of the methods that clients can call.
  std::vector<size_t> methods() const;
  bool has_state(size_t method) const;
  Sequences& sequences() { return sequences_; }
  Tally& tally() { return tally_; }

 private:
  std::optional<size_t> method_of_prefix(std::string_view name) const;
  size_t method_of_parameter(const NumberOrText& index) const;
  size_t method_of(const InferRequest& request) const;
  std::vector<size_t> find_outputs(const InferRequest& request, size_t method) const;

  std::string name_;
  RunnerChoice choice_;
  std::unique_ptr<Runner> runner_;
  Sequences sequences_;
  Tally tally_;
};

/// What a fused method's inputs and outputs have before their names.
inline std::string graph_prefix(size_t method) { return "graph" + std::to_string(method) + '/'; }

}  // namespace ferrule::serve
