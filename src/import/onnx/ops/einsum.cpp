#include "import/common/einsum.h"
#include "import/onnx/ops/common.h"

namespace ferrule::onnx {
namespace {

Value einsum_op(Node& n) { return einsum(std::string(n.text("equation")), n.inputs()); }

constexpr Operator kEinsumRows[] = {
    {"Einsum", 12, einsum_op},
};

}  // namespace

extern constexpr Family kEinsumFamily{"Einstein summation", kEinsumRows};

}  // namespace ferrule::onnx
