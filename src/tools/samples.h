// Inputs for trying a program out: the user's own arrays, and seeded noise for the rest.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/runtime.hpp"
#include "tools/array.h"

namespace ferrule::tools {

struct SampleRequest {
  /// Its method, and where its delegates run.
  InstanceOptions instance;
  /// Inputs, and values for state to start from. One with no name is for the first input that has none.
  std::vector<NamedArray> given;
  /// Shapes for the noise of some inputs.
  std::map<std::string, Shape> shapes;
  uint64_t seed = 0;
};

class Samples {
 public:
  /// Where sizes vary and nothing fixes them, calls the program until it finds some that it accepts.
  Samples(Program program, SampleRequest request);

  /// The inputs of a call, in order. The noise depends on the seed and on `call`, and its shape on neither.
  std::vector<Array> inputs(uint64_t call) const;
  /// The same, with other shapes for the noise.
  std::vector<Array> inputs(uint64_t call, std::span<const Shape> shapes) const;
  std::vector<Shape> shapes() const;
  bool is_given(size_t input) const { return inputs_[input].given.has_value(); }
  bool has_given_shape(size_t input) const { return is_given(input) || inputs_[input].is_shaped_by_user; }
  /// An instance whose state is where a sequence of calls starts.
  Instance instance(size_t threads) const;
  void restart(Instance& instance) const;

  const Program& program() const { return program_; }
  size_t method() const { return options_.method; }
  const InstanceOptions& instance_options() const { return options_; }
  uint64_t seed() const { return seed_; }
  const std::vector<NamedArray>& given_state() const { return given_state_; }
  /// A printable line on what the user might not expect: noise among real inputs, and sizes that were picked.
  std::string note() const;

 private:
  struct Input {
    ferrule_port port;
    std::optional<Array> given;
    /// -1 for a size that is still to be picked.
    Shape shape;
    bool is_shaped_by_user = false;
  };

  void take(NamedArray given);
  void follow_known_sizes();
  void pick_sizes();
  void try_shapes(Instance& instance) const;

  Program program_;
  InstanceOptions options_;
  uint64_t seed_;
  std::vector<Input> inputs_;
  std::vector<NamedArray> given_state_;
  /// Empty if there was nothing to pick.
  std::string picked_shapes_;
};

}  // namespace ferrule::tools
