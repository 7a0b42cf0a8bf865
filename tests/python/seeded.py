"""Seeded float32 inputs, and the seeds that tests of random models try."""

import os

import numpy as np
from numpy.typing import NDArray


def noise(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    """Standard normal."""
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def normal(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    """Standard normal too, but drawn as doubles, which gives other numbers than `noise`."""
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def reals(*shape: int, low: float = -2.0, high: float = 2.0, seed: int = 0) -> NDArray[np.float32]:
    """Uniform. The shape is part of the seed, so operands of different shapes are unrelated."""
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(low, high, shape), np.float32)


def seeds(count: int, variable: str = "FERRULE_GRAPH_SEEDS") -> range:
    """The first `count`, unless the environment's variable gives others, as in 1000:5000."""
    return range(*map(int, os.environ.get(variable, f"0:{count}").split(":")))
