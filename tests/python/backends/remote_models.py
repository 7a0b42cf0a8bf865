"""Small programs for the tests of workers."""

import numpy as np

import ferrule
from seeded import noise
from support import ACCUMULATE, AFFINE, STATE, affine, assert_agrees, floats, parse_model

SPIN = """
spin (int64 turns, float[1] x) => (float[1] y) {
    y = Loop(turns, "", x) <body = b (int64 i, bool going, float[1] v) => (bool still, float[1] w) {
        still = Identity(going)
        w = Cos(v)
    }>
}"""

ENDLESS = [np.array(2**62), floats(0)]
ONE_TURN = [np.array(1), floats(0)]

FIND = """
find (float[N] x) => (int64[1, M] places, float[N] y) {
    places = NonZero(x)
    y = Neg(x)
}"""


def remote(text, **options):
    return ferrule.compile(parse_model(text), backend="remote", **options)


def counter(address, **settings):
    return remote(ACCUMULATE, state=STATE).instance(remote=address, **settings)


def count(instance):
    """Calls a counter, and gives how many calls its state has seen."""
    return -instance.run([floats(1, 0)])["y"][0]


def assert_computes(instance, rows=1):
    """For an instance of AFFINE."""
    x = noise(rows, 3, seed=rows)
    assert_agrees(instance.run([x]), {"y": affine(x)})


def assert_serves(address, **settings):
    assert_computes(remote(AFFINE).instance(remote=address, **settings))
