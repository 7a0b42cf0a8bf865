"""Runners whose remote worker fails under them."""

import tempfile

import numpy as np
import pytest
from remote_models import remote
from workers import worker

import ferrule
from ferrule.runners import LightRunner, ModelRunner
from support import AFFINE, affine, assert_agrees

X = np.ones((1, 3), np.float32)


@pytest.mark.parametrize(
    ("kind", "options"), [(LightRunner, {}), (ModelRunner, {"max_batch": 4, "timeout": 60})]
)
def test_requests_fail_with_their_worker_and_succeed_once_it_is_back(kind, options):
    def send(runner):
        return [runner.submit({"x": X * i}) for i in range(4)]

    def assert_answered(runner):
        for i, future in enumerate(send(runner)):
            assert_agrees(future.result(), {"y": affine(X * i)})

    with tempfile.TemporaryDirectory(prefix="ferrule-") as folder:
        address = f"unix:{folder}/socket"
        with worker(listen=address):
            runner = kind(remote(AFFINE), remote=address, **options)
            assert_answered(runner)
        with runner:
            errors = [future.exception() for future in send(runner)]
            assert all(isinstance(error, ferrule.Error) for error in errors)
            later = [future.exception() for future in send(runner)]
            if kind is ModelRunner:
                # Halves that were tried again would fail as the later requests do, at connecting.
                assert {str(error) for error in errors}.isdisjoint(map(str, later))
            with worker(listen=address):
                assert_answered(runner)
    assert (runner.stats()["succeeded"], runner.stats()["failed"]) == (8, 8)
