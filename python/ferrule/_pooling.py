"""What `pool` and `normalize` append to a model, in NumPy, for an engine that runs only the model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ferrule._arguments import Array


def pooled(pooling: Mapping[str, Any], output: Array, feeds: Mapping[str, Array]) -> Array:
    """`pooling` is as in a method's summary."""
    vectors = output.astype(np.promote_types(output.dtype, np.float32), copy=False)
    if pooling["pool"] == "cls":
        vectors = vectors[:, 0]
    elif pooling["mask"] is not None:
        weights = feeds[pooling["mask"]].astype(vectors.dtype)
        vectors = (weights[:, None] @ vectors)[:, 0] / np.maximum(weights.sum(1, keepdims=True), 1e-9)
    elif pooling["pool"] == "mean":
        vectors = vectors.mean(1)
    if pooling["normalize"]:
        vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors.astype(output.dtype, copy=False)
