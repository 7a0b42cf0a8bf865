#include "import/onnx/ops/common.h"
#include "ir/ops/matmul.h"

namespace ferrule::onnx {
namespace {

Value matmul_op(Node& n) { return matmul(n.input(0), n.input(1)); }

Value scaled(Value x, float factor) { return factor == 1 ? x : cast(widened(x) * factor, x.dtype()); }

Value gemm(Node& n) {
  Value a = n.input(0);
  Value b = n.input(1);
  const Value c = n.optional_input(2);
  if (n.opset() < 29) require_rank(a, 2, "A");
  require_rank(b, 2, "B");
  if (n.flag("transA") && a.rank() > 1) a = move_axis(a, -1, -2);
  if (n.flag("transB")) b = move_axis(b, -1, -2);
  const Value y = scaled(matmul(a, b), n.real("alpha", 1));
  const float beta = n.real("beta", 1);
  if (!c || beta == 0) return y;
  require_fits(c, y.shape(), "C");
  return y + scaled(c, beta);
}

constexpr Operator kProductsRows[] = {
    {"Gemm", 7, gemm},
    {"MatMul", 1, matmul_op},
};

}  // namespace

extern constexpr Family kProductsFamily{"Matrix products", kProductsRows};

}  // namespace ferrule::onnx
