#pragma once

#include <map>
#include <vector>

#include "format/program_generated.h"
#include "ir/size.h"

namespace ferrule {

/// Writes sizes, and the dimensions that they need, into a method's lists: each once.
class SizeList {
 public:
  explicit SizeList(fb::MethodT& method) : method_(method) {}

  int add(const ir::Size& size);
  std::vector<int> add(const ir::Shape& sizes);
  int add(const ir::Dimension& dimension);

 private:
  int add(const ir::Atom& atom);
  int append(fb::SizeOp op, int a, int b = -1, int c = -1);
  /// As a balanced tree, which keeps the runtime's recursion shallow.
  int combine(fb::SizeOp op, std::span<const int> operands);

  fb::MethodT& method_;
  std::map<Digest, int> sizes_;
  std::map<Digest, int> atoms_;
  std::map<int, int> dimensions_;
  std::vector<int> depths_;
};

}  // namespace ferrule
