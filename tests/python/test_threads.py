"""An instance starts no more threads than can run, and they sleep between calls."""

import os
from pathlib import Path

import numpy as np
import pytest

import ferrule
import ferrule.ort
from support import wait_until, with_weights

PRODUCT = with_weights("g (float[N, 256] x) => (float[N, 256] y) { y = MatMul(x, w) }", w=(256, 256))
X = np.ones((256, 256), np.float32)
pytestmark = pytest.mark.skipif(ferrule._native.usable_cores() < 2, reason="it takes two cores")


def with_its_threads(make):
    before = set(Path("/proc/self/task").iterdir())
    return make(), set(Path("/proc/self/task").iterdir()) - before


@pytest.mark.parametrize("cores", [1, 2])
def test_threads_keep_to_the_affinity(cores):
    allowed, program = os.sched_getaffinity(0), ferrule.compile(PRODUCT)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        instance, workers = with_its_threads(lambda: program.instance(threads=8))
        _, session_workers = with_its_threads(
            lambda: ferrule.ort.InferenceSession(PRODUCT.SerializeToString())
        )
    finally:
        os.sched_setaffinity(0, allowed)
    assert len(workers) == len(session_workers) == cores - 1
    np.testing.assert_allclose(instance.run([X])["y"], program.instance().run([X])["y"], atol=1e-4)


def test_an_idle_worker_sleeps():
    instance, (worker,) = with_its_threads(lambda: ferrule.compile(PRODUCT).instance(threads=2))
    instance.run([X])
    wait_until(lambda: "State:\tS" in (worker / "status").read_text())
