"""An operator and a pass of one's own, in Python. Needs the onnx package, to write the model."""

from typing import Any

import numpy as np
import onnx.parser
from numpy.typing import NDArray

import ferrule
from ferrule.custom import Node, Rewriter, Type, Value, register_operator

MODEL = """
<ir_version: 10, opset_import: ["" : 18, "example" : 1]>
despike (float[T] x) => (float[U] y) <float four = {4}> {
    smooth = example.median<width = 3>(x)
    y = Div(smooth, four)
}"""


def median_sizes(x: Type, width: int) -> Type:
    return Type(x.dtype, (*x.shape[:-1], x.shape[-1] - width + 1))


def median_kernel(x: NDArray[Any], width: int) -> Any:
    return np.median(np.lib.stride_tricks.sliding_window_view(x, width, axis=-1), axis=-1)


def multiply_by_reciprocal(node: Node, rewriter: Rewriter) -> Value | None:
    """Quicker than dividing, and not always the same in the last bit."""
    if node.op != "div" or node.outputs[0].dtype != np.float32:
        return None
    x, divisor = node.inputs
    if divisor.constant is None:
        return None
    print("rewrote", node.source_name)
    product: Value = rewriter.call("aten::mul.Tensor", x, rewriter.constant(np.reciprocal(divisor.constant)))
    return product


register_operator("example::median(Tensor x, int width) -> Tensor", median_sizes, median_kernel)
program = ferrule.compile(onnx.parser.parse_model(MODEL), passes=[multiply_by_reciprocal])
print(program.instance().run([np.array([4, 4, 100, 8, 8, 8], np.float32)])["y"])
