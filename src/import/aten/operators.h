// The one table of PyTorch's operators, for .pt2 files, .pte files and the builder. Each file under ops/
// holds a family: a function for each operator, and a row for each overload.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "import/aten/call.h"

namespace ferrule::aten {

struct Row {
  /// As torch prints it, up to the arrow. If the first parameter is marked Tensor(a), each result is a view
  /// of it, unless its type differs or a `copy` argument holds. The function must then pick elements whatever
  /// their type, since writing through the view may call it on their positions.
  std::string_view schema;
  /// Several results are a list, and none is None.
  Item (*build)(Call& call);
};

struct Family {
  std::string_view title;
  std::span<const Row> rows;
};

std::span<const Family* const> operator_families();

struct Operator {
  Schema schema;
  std::function<Item(Call&)> build;
};

/// An operator, and how a target uses it. Names such as add_ and view_copy need no rows of their own.
struct Variant {
  enum class Kind : uint8_t {
    kPlain,
    /// The result goes into the first argument, which is returned.
    kInPlace,
    /// The result is no view.
    kCopy,
  };

  std::shared_ptr<const Operator> op;
  Kind kind = Kind::kPlain;

  explicit operator bool() const { return op != nullptr; }
  /// Whether the result may share the first argument's memory.
  bool may_alias() const;
  bool writes(size_t parameter) const;
};

/// For a canonical target. Empty if the table lacks it.
Variant find_operator(std::string_view target);

/// The targets with rows of their own that differ from `name`, such as aten::add, at most by their overloads.
/// They are spelt with `name`, which may be a variant's.
std::vector<std::string> overloads_of(std::string_view name);

/// Adds to the table for the rest of the process, or replaces what was added before. Fails for a built-in
/// target.
void add_operator(Operator op);

/// Builds one use of an operator. Messages do not name it.
Item call_operator(ir::Builder& builder, std::string_view target, const Items& arguments,
                   const Keywords& keywords = {}, bool copies = false);

}  // namespace ferrule::aten
