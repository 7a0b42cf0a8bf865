"""`stream=` refuses by name the models whose numbers or depth it cannot work with."""

import pytest

import ferrule
from support import parse_model


def chain(step: str, count: int) -> str:
    """Nodes that lead from v0 to `last`. In `step`, {0} stands for the value before."""
    nodes = [f"v{i + 1} = {step.format(f'v{i}')}" for i in range(count)]
    return "\n".join([*nodes, f"last = Identity(v{count})"])


CASES = {
    "huge padding": (
        f"pads = Constant<value_ints = [0, 0, {2**40}, 0, 0, 0]>()  y = Pad(x, pads)",
        "its padding at the start is .* too large",
    ),
    "huge window": (
        f"y = MaxPool<kernel_shape = [4096], dilations = [{2**29}]>(x)",
        "reach over more than",
    ),
    "no elements": (
        """shape = Shape(x)  none = Constant<value_ints = [0]>()  empty = Concat<axis = 0>(shape, none)
        y = Reshape<allowzero = 1>(x, empty)""",
        "no elements|cannot reshape",
    ),
    "indices with many paths": (
        f"""zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
        shape = Shape<start = 2>(x)  length = Squeeze(shape)  v0 = Range(zero, length, one)
        {chain("Add({0}, {0})", 64)}
        y = Gather<axis = 2>(x, last)""",
        "cannot be streamed",
    ),
    "deep operand": (
        f"shape = Shape(x)  v0 = ConstantOfShape(shape)  {chain('Cos({0})', 300)}  y = Add(x, last)",
        "an operand takes more than 256 steps",
    ),
}


@pytest.mark.parametrize(("body", "reason"), CASES.values(), ids=CASES.keys())
def test_a_model_past_the_limits_is_refused(body: str, reason: str) -> None:
    model = parse_model(f"model (float[1, 2, T] x) => (float[?, ?, ?] y) {{ {body} }}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.graph.node[-1].name = "culprit"
    with pytest.raises(ferrule.Error, match=f'"culprit".*({reason})'):
        ferrule.compile(model, stream={"x": 2})
