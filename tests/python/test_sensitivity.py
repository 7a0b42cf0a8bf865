"""The measuring that sensitive models' tolerances come from."""

import numpy as np

from seeded import normal
from sensitivity import distance, measured_tolerance, nudged
from support import AFFINE, floats, parse_model


def test_steady_model_keeps_the_usual_tolerance():
    x = normal(4, 3)
    assert measured_tolerance(parse_model(AFFINE), [{"x": x}]) == 1e-4


def test_sensitive_model_gets_three_times_its_own_movement():
    model = parse_model("ties (float[N] x) => (float[N] y) { y = Round(x) }")
    assert measured_tolerance(model, [{"x": np.full(64, 0.5, np.float32)}]) == 3


def test_nudge_moves_fractions_one_step_and_nothing_else():
    x = floats(0.1, -7.3, 2, 0, np.inf, np.nan)
    steps = nudged(x, np.random.default_rng(0)).view(np.int32) - x.view(np.int32)
    assert np.abs(steps).tolist() == [1, 1, 0, 0, 0, 0]


def test_distance_is_relative_to_the_largest_element():
    assert distance({"y": floats(3, 1)}, {"y": floats(3, 0)}) == 0.25
