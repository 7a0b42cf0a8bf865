// Writes sizes as Python's arithmetic.
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "import/aten/program.h"
#include "ir/size.h"

namespace ferrule::edge {

class SizeWriter {
 public:
  /// Appends a node that computes `size`, and returns its result.
  using Emit = std::function<aten::Argument(std::string_view target, aten::Argument::List arguments,
                                            const ir::Size& size)>;
  using FindDimension = std::function<aten::Argument(const ir::Dimension&)>;

  SizeWriter(Emit emit, FindDimension find) : emit_(std::move(emit)), find_(std::move(find)) {}

  /// An int. Each size is computed once.
  aten::Argument number(const ir::Size& size);
  /// A bool: whether the size is not 0.
  aten::Argument truth(const ir::Size& size);

 private:
  aten::Argument sum(const ir::Size& size);
  aten::Argument of_atom(const ir::Atom& atom, const ir::Size& size);
  aten::Argument apply(std::string_view target, const ir::Size& a, const ir::Size& b, const ir::Size& size);

  Emit emit_;
  FindDimension find_;
  std::map<Digest, aten::Argument> numbers_;
};

}  // namespace ferrule::edge
