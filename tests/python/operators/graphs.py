"""Small graphs in ONNX's text syntax, and their comparison with an oracle."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.reference
from numpy.typing import NDArray

import ferrule
import support

Array = NDArray[Any]
Feeds = Mapping[str, Array]
Oracle = Callable[[onnx.ModelProto, Feeds], Sequence[Array]]

CORNERS = sorted((Path(__file__).parent / "corners").glob("*.onnxtxt"))


def parse(text: str, opset: int = 21) -> onnx.ModelProto:
    """`text` is `(inputs) => (outputs) <initializers> {nodes}`. Outputs need no type."""
    return support.parse_model(f"test {text}", opset)


def noise(model: onnx.ModelProto, **given: Any) -> dict[str, Array]:
    """Seeded inputs. `given` holds the size of each named dimension, and the values of any inputs."""
    random = np.random.default_rng(0)
    feeds = {}
    for value in model.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        if value.name in given:
            feeds[value.name] = np.asarray(given[value.name], dtype)
            continue
        shape = [given[d.dim_param] if d.dim_param else d.dim_value for d in value.type.tensor_type.shape.dim]
        if dtype.kind in "biu":
            drawn = random.integers(-9 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 10, shape)
        else:
            drawn = random.uniform(-2, 2, shape)
        feeds[value.name] = np.asarray(drawn).astype(dtype)
    return feeds


def runtime(model: onnx.ModelProto, feeds: Feeds) -> Sequence[Array]:
    return support.reference_session(model).run(None, feeds)


def specification(model: onnx.ModelProto, feeds: Feeds) -> Sequence[Array]:
    """ONNX's own evaluator, for what ONNX Runtime lacks or does differently."""
    return onnx.reference.ReferenceEvaluator(model).run(None, feeds)


def assert_same(got: Mapping[str, Array], expected: Sequence[Array]) -> None:
    for (name, ours), theirs in zip(got.items(), map(np.asarray, expected), strict=True):
        # One step between 16-bit floats is already past 1e-4.
        tolerance = 2**-10 if theirs.dtype == np.float16 else 1e-4
        support.assert_agrees({name: ours}, {name: theirs}, tolerance)


def assert_agrees(model: onnx.ModelProto, *calls: Mapping[str, Any], oracle: Oracle = runtime) -> None:
    """Compiles the model once with passes and once without, and calls each with the `noise` of every call."""
    instances = [ferrule.compile(model, optimize=optimize).instance() for optimize in (False, True)]
    for given in calls or [{}]:
        feeds = noise(model, **given)
        expected = oracle(model, feeds)
        for instance in instances:
            assert_same(instance.run(feeds), expected)
