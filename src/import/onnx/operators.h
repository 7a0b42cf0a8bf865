// The table of operators. Each file under ops/ holds one family: a function for each operator, and their
// rows.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "import/onnx/node.h"

namespace ferrule::onnx {

/// The versions of the default domain that the functions follow.
inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 29;

class Operator {
 public:
  constexpr Operator(std::string_view op, int64_t since, Value (*function)(Node&))
      : name(op), first_opset(since), build_one_(function) {}
  constexpr Operator(std::string_view op, int64_t since, Values (*function)(Node&))
      : name(op), first_opset(since), build_many_(function) {}
  constexpr Operator(std::string_view op, int64_t since, Items (*function)(Node&))
      : name(op), first_opset(since), build_items_(function) {}

  Items build(Node& node) const {
    if (build_items_ != nullptr) return build_items_(node);
    const Values outputs = build_one_ != nullptr ? Values{build_one_(node)} : build_many_(node);
    return {outputs.begin(), outputs.end()};
  }

  std::string_view name;
  /// The operator's oldest version that the function follows. It follows every later one too.
  int64_t first_opset;

 private:
  Value (*build_one_)(Node&) = nullptr;
  Values (*build_many_)(Node&) = nullptr;
  Items (*build_items_)(Node&) = nullptr;
};

struct Family {
  std::string_view title;
  std::span<const Operator> operators;
  /// Empty for the default domain.
  std::string_view domain;
};

std::span<const Family* const> operator_families();

/// Null if it is not supported.
const Operator* find_operator(std::string_view domain, std::string_view name);

}  // namespace ferrule::onnx
