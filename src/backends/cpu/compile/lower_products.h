// What the lowerings of products share.
#pragma once

#include "backends/cpu/compile/lowering.h"
#include "backends/cpu/compile/product.h"

namespace ferrule::cpu {

std::unique_ptr<fb::EpilogueT> epilogue_of(const Product& op);

/// Each full tensor is read in `layout`, and put through `arrange`.
std::vector<View> epilogue_operands(Lowering& lowering, const ProductCall& call, const Layout& layout,
                                    const std::function<View(const View&)>& arrange);

/// The rows of a matrix product. They may come in any order, as long as the result has the same.
struct MatrixRows {
  MatrixRows(Lowering& lowering, const ProductCall& call);

  std::optional<View> as_matrix(const View& view) const;

  Layout layout;
};

void lower_narrow(Lowering& lowering, const ir::Node& node, const ProductCall& call);

}  // namespace ferrule::cpu
