"""Tolerances for models in which rounding alone moves ONNX Runtime's own result past the usual 1e-4."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from support import reference_session, run_reference

Arrays = Mapping[str, NDArray[Any]]

USUAL_TOLERANCE = 1e-4
MARGIN = 3


def nudged(array: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Each float moved to a neighbour. Whole numbers stay, since they may be counts, scales or masks."""
    if array.dtype.kind != "f":
        return array
    limit = np.finfo(array.dtype).max
    moved = np.nextafter(array, rng.choice(np.array([-limit, limit]), array.shape))
    return np.where(np.isfinite(array) & (array != np.round(array)), moved, array)


def with_nudged_weights(model: onnx.ModelProto, rng: np.random.Generator) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    # A Resize's scale settles a shape, and is not subject to rounding.
    scales = {name for node in copy.graph.node if node.op_type == "Resize" for name in node.input[1:]}
    for tensor in (each for each in copy.graph.initializer if each.name not in scales):
        if tensor.data_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE):
            weights = nudged(onnx.numpy_helper.to_array(tensor), rng)
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))
    return copy


def distance(got: Arrays, reference: Arrays) -> float:
    """The least tolerance at which the float outputs agree."""
    largest = 0.0
    for name, expected in reference.items():
        if expected.dtype.kind != "f":
            continue
        assert got[name].shape == expected.shape, f"rounding changes the shape of {name}"
        finite = np.isfinite(expected) & np.isfinite(got[name])
        ours, theirs = got[name][finite].astype(np.float64), expected[finite].astype(np.float64)
        largest = max(largest, np.abs(ours - theirs).max(initial=0) / (1 + np.abs(theirs).max(initial=0)))
    return float(largest)


def rounding_distances(model: onnx.ModelProto, calls: Sequence[Arrays], trials: int) -> Iterator[float]:
    rng, session = np.random.default_rng(0), reference_session(model)
    references = [run_reference(session, inputs) for inputs in calls]
    for _ in range(trials):
        session = reference_session(with_nudged_weights(model, rng))
        for inputs, reference in zip(calls, references, strict=True):
            moved = {name: nudged(array, rng) for name, array in inputs.items()}
            yield distance(run_reference(session, moved), reference)


def measured_tolerance(model: onnx.ModelProto | Path, calls: Sequence[Arrays], trials: int = 2) -> float:
    """1e-4, or three times the most that ONNX Runtime's result moves on these calls, if that is past 1e-4.

    Each trial moves the weights and the inputs by one unit in the last place.
    """
    loaded = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    moved = max(rounding_distances(loaded, calls, trials))
    return MARGIN * moved if moved > USUAL_TOLERANCE else USUAL_TOLERANCE
