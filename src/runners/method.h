#pragma once

#include <unordered_map>

#include "ferrule/runners.hpp"

namespace ferrule::runners {

/// The extents that every input allows along one kind of axis.
struct ExtentRange {
  bool is_fixed() const { return min == max; }

  /// An input that has the axis; -1 if none does.
  int input = -1;
  int64_t min = 0;
  int64_t max = INT64_MAX;
};

/// Which extents a runner makes fit, so that a request need not.
struct Leeway {
  bool any_rows = false;
  bool shorter = false;
};

/// What the runners need to know of one method of a program, which must outlive it.
class Method {
 public:
  Method(const Program& program, size_t method_index);

  bool has_input(std::string_view input_name) const { return positions_.contains(input_name); }

  /// Puts a request's tensors into the method's order. Throws unless each input is there once.
  void arrange(std::span<const Input> given, std::vector<ferrule_tensor>& tensors) const;
  /// Throws unless each tensor suits its input, and so is safe to measure and to copy.
  void check(std::span<const ferrule_tensor> tensors, Leeway leeway = {}) const;
  /// Of tensors that suit the inputs; 1 if no input has rows.
  uint64_t rows_in(std::span<const ferrule_tensor> tensors) const;

  size_t index;
  std::string_view name;
  std::vector<ferrule_port> inputs;
  std::vector<ferrule_port> outputs;
  ferrule_batching batching;
  ExtentRange rows;
  ExtentRange length;
  bool has_state;
  bool has_fixed_inputs;
  bool has_fixed_outputs;
  bool is_batched;
  bool is_packed;
  bool has_mask;
  bool ignores_padding;

 private:
  void arrange_by_name(std::span<const Input> given, std::vector<ferrule_tensor>& tensors) const;
  std::string input_names() const;

  std::unordered_map<std::string_view, size_t> positions_;
};

}  // namespace ferrule::runners
