#include "builder/dialect.h"

#include <algorithm>

#include "import/aten/operators.h"

namespace ferrule::aten {
namespace {

// clang-format off
constexpr std::string_view kCoreOperators[] = {
    "_adaptive_avg_pool2d", "_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d", "_cdist_forward",
    "_conj_copy", "_embedding_bag", "_fft_c2r", "_fft_r2c", "_fw_primal_copy", "_indices_copy",
    "_local_scalar_dense", "_log_softmax", "_make_dual_copy", "_native_batch_norm_legit.no_stats",
    "_native_batch_norm_legit_no_training", "_neg_view_copy", "_nested_get_values_copy",
    "_nested_view_from_buffer_copy", "_nested_view_from_jagged_copy", "_pdist_forward", "_reshape_alias_copy",
    "_softmax", "_sparse_broadcast_to_copy", "_test_autograd_multiple_dispatch_view_copy", "_to_copy",
    "_values_copy", "abs", "acos", "acosh", "adaptive_avg_pool1d", "add.Scalar", "add.Tensor", "addmm",
    "alias", "alias_copy", "amax", "amin", "any", "any.dim", "any.dims", "arange.start_step", "argmax",
    "argmin", "as_strided", "as_strided_copy", "asin", "asinh", "atan", "atan2", "atanh", "avg_pool1d",
    "avg_pool2d", "avg_pool2d_backward", "avg_pool3d", "bitwise_and.Scalar", "bitwise_and.Tensor",
    "bitwise_not", "bitwise_or.Scalar", "bitwise_or.Tensor", "bitwise_xor.Scalar", "bitwise_xor.Tensor",
    "bmm", "cat", "ccol_indices_copy", "ceil", "clamp", "clamp.Tensor", "clone", "col2im", "col_indices_copy",
    "constant_pad_nd", "convolution", "convolution_backward", "copy", "cos", "cosh", "crow_indices_copy",
    "cumsum", "detach_copy", "diagonal", "diagonal_copy", "div.Scalar", "div.Scalar_mode", "div.Tensor",
    "div.Tensor_mode", "elu", "embedding", "embedding_dense_backward", "empty.memory_format", "empty_strided",
    "eq.Scalar", "eq.Tensor", "erf", "exp", "expand", "expand_copy", "expm1", "fill.Scalar", "flip", "floor",
    "fmod.Scalar", "fmod.Tensor", "full", "full_like", "gather", "ge.Scalar", "ge.Tensor", "gelu",
    "grid_sampler_2d", "gt.Scalar", "gt.Tensor", "hardtanh", "index.Tensor", "index_put", "index_select",
    "indices_copy", "isinf", "isnan", "le.Scalar", "le.Tensor", "leaky_relu", "lift_fresh_copy", "log",
    "log10", "log1p", "log2", "logical_and", "logical_not", "logical_or", "logical_xor", "lt.Scalar",
    "lt.Tensor", "masked_scatter", "max.dim", "max_pool2d_with_indices", "max_pool2d_with_indices_backward",
    "max_pool3d_with_indices", "maximum", "mean", "mean.dim", "min.dim", "minimum", "mm", "mul.Scalar",
    "mul.Tensor", "narrow_copy", "native_dropout", "native_group_norm", "native_group_norm_backward",
    "native_layer_norm", "native_layer_norm_backward", "ne.Scalar", "ne.Tensor", "neg", "nonzero", "permute",
    "permute_copy", "pow.Scalar", "pow.Tensor_Scalar", "pow.Tensor_Tensor", "prod", "prod.dim_int", "rand",
    "randn", "randperm", "reciprocal", "reflection_pad1d", "reflection_pad2d", "reflection_pad3d", "relu",
    "remainder.Scalar", "remainder.Tensor", "repeat", "replication_pad2d", "replication_pad3d", "round",
    "row_indices_copy", "rsqrt", "scalar_tensor", "scatter.src", "scatter.value", "scatter_add",
    "scatter_reduce.two", "select.int", "select_copy.int", "select_scatter", "sigmoid", "sign", "sin", "sinh",
    "slice.Tensor", "slice_copy.Tensor", "slice_scatter", "sort", "split_copy.Tensor", "split_with_sizes",
    "split_with_sizes_copy", "sqrt", "squeeze.dim", "squeeze.dims", "squeeze_copy", "squeeze_copy.dim",
    "squeeze_copy.dims", "sub.Scalar", "sub.Tensor", "sum.dim_IntList", "sym_is_contiguous", "sym_numel",
    "sym_size.int", "sym_storage_offset", "sym_stride.int", "t_copy", "tan", "tanh", "topk",
    "transpose_copy.int", "trunc", "unbind_copy.int", "unfold_copy", "unsqueeze", "unsqueeze_copy",
    "upsample_bilinear2d.vec", "upsample_nearest2d.vec", "values_copy", "var.correction", "var.dim", "view",
    "view_as_complex_copy", "view_as_real_copy", "view_copy", "view_copy.dtype", "where.self",
};
// clang-format on
static_assert(std::ranges::is_sorted(kCoreOperators));

/// Checks have no decomposition, and so stay in programs that ExecuTorch lowers to the dialect.
constexpr std::string_view kChecks[] = {"_assert_async.msg", "_assert_scalar", "sym_constrain_range",
                                        "sym_constrain_range_for_size"};

std::string_view without_overload(std::string_view target) { return target.substr(0, target.find('.')); }

/// Operators outside aten, such as arithmetic on sizes and users' own, have no core set to belong to.
bool is_core(std::string_view target) {
  constexpr std::string_view kNamespace = "aten::";
  if (!target.starts_with(kNamespace)) return true;
  target.remove_prefix(kNamespace.size());
  return std::ranges::binary_search(kCoreOperators, target) || std::ranges::count(kChecks, target) > 0;
}

bool is_excepted(const std::string& target, const std::vector<std::string>& exceptions) {
  return std::ranges::any_of(exceptions, [&](const std::string& exception) {
    const std::string name = canonical_target(exception);
    return name == target || (name == without_overload(target) && !exception.ends_with(".default"));
  });
}

void add_breaches(const Graph& graph, const std::vector<std::string>& exceptions, std::string& breaches) {
  for (const Node& node : graph.nodes) {
    const bool writes = !is_functional(node.target);
    if ((writes || !is_core(node.target)) && !is_excepted(node.target, exceptions)) {
      breaches += fmt::format("\n  {} {}", ir::Origin{node.name, node.target}.describe(),
                              writes ? "changes a tensor in place" : "is not a core operator");
    }
    for_each_graph(node, [&](const Graph& inner) { add_breaches(inner, exceptions, breaches); });
  }
}

}  // namespace

std::span<const std::string_view> core_operators() { return kCoreOperators; }

bool is_functional(std::string_view target) {
  const Variant variant = find_operator(target);
  for (size_t i = 0; variant && i < variant.op->schema.parameters.size(); ++i) {
    if (variant.writes(i)) return false;
  }
  // One such as squeeze_ writes no element, but changes its argument's shape.
  const std::string_view name = without_overload(target);
  return !name.starts_with("aten::") || !name.ends_with('_') || name.ends_with("__");
}

void require_edge_dialect(const Graph& graph, const std::vector<std::string>& exceptions) {
  std::string breaches;
  add_breaches(graph, exceptions, breaches);
  if (breaches.empty()) return;
  fail(
      "the edge dialect has only functional core operators: use the ATen mode, or list these as the "
      "builder's exceptions{}",
      breaches);
}

}  // namespace ferrule::aten
