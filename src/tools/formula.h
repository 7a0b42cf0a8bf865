// A method's sizes as formulas that people can read.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/program_generated.h"

namespace ferrule::tools {

/// A sum of products of names, with its largest value and a typical one.
class Formula {
 public:
  Formula() = default;

  /// One for each size of the method.
  static std::vector<Formula> of_sizes(const fb::Method& method);

  Formula& operator+=(const Formula& other);

  std::optional<int64_t> constant() const;
  /// Empty if it grew too long to be of use.
  std::string text() const;
  std::optional<int64_t> bound() const;
  /// Its value where each dimension has an everyday size; good only for comparing formulas.
  double typical() const { return typical_; }

 private:
  /// Coefficients, by the sorted factors of their term.
  using Terms = std::map<std::vector<std::string>, int64_t>;

  static Formula of_size(const fb::Size& size, const std::vector<Formula>& earlier, const fb::Method& method);
  static Formula atom(const std::string& text, double typical);
  static Formula product(const Formula& a, const Formula& b);
  static Formula call(const char* function, const std::vector<const Formula*>& arguments, double typical);
  void drop_if_too_long();

  Terms terms_;
  bool too_long_ = false;
  int64_t bound_ = 0;
  double typical_ = 0;
};

}  // namespace ferrule::tools
