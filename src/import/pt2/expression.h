// Python expressions, in which torch writes sizes and the conditions on them. They are parsed, never run.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::pt2 {

struct Expression {
  enum class Kind : uint8_t {
    kNumber,
    kString,
    kName,
    /// `text` is its spelling, or "if" with the condition first.
    kOperator,
    /// The function, and then the arguments that have no keyword.
    kCall,
    /// Both a.b and a['b']: what it is part of, and `text` for the key.
    kPart,
  };

  Kind kind = Kind::kName;
  std::string text;
  std::vector<Expression> operands = {};
};

/// Nothing for any other syntax.
std::optional<Expression> parse_expression(std::string_view text);

}  // namespace ferrule::pt2
