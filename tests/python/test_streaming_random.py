"""A random stack of layers, fed in random blocks, gives what ONNX Runtime gives for the whole signal.

FERRULE_STREAM_SEEDS=1000:5000 tries those seeds in place of the usual few.
"""

import math

import numpy as np
import onnx.printer
import pytest

import ferrule
from convolution_stacks import Stack
from seeded import seeds
from streaming_support import assert_streams, random_blocks
from support import reference_session

SEEDS = seeds(80, "FERRULE_STREAM_SEEDS")


def inputs_for(stack, batch, length):
    inputs = {"x": stack.rng.uniform(-1, 1, (batch, stack.input_channels, length)).astype(np.float32)}
    if stack.is_conditioned:
        inputs["gain"] = stack.rng.uniform(0.5, 1, (batch, 1, 1)).astype(np.float32)
    return inputs


def samples_cropped(stack):
    """As ONNX Runtime shows it: the least by which a result is shorter than its signal, and where."""
    session = reference_session(stack.model())
    lengths = range(60 * stack.period, 61 * stack.period)
    lost = [n - session.run(None, inputs_for(stack, 1, n))[0].shape[2] / stack.rate for n in lengths]
    return max(math.ceil(min(lost)), 0), lengths[lost.index(min(lost))]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_blocks_give_the_whole_signals_result(seed):
    stack = Stack(seed)
    (zeros, window), total = samples_cropped(stack), 60 * stack.period
    batch, block = stack.number(1, 2), stack.pick(1, 4, 6, 30)
    print(stack.layers, onnx.printer.to_text(stack.model().graph))
    for exported, options, sizes in [
        (stack.model("N"), {}, random_blocks(stack.rng, total)),
        (stack.model(batch, window), {"dims": {"block": (0, 40)}}, random_blocks(stack.rng, total)),
        (stack.model(batch), {"dims": {"T": (block, block)}}, [block] * (total // block)),
    ]:
        print(options, sizes)
        program = ferrule.compile(exported, stream={"x": 2}, **options)
        instance = program.instance()
        assert instance.is_real_time == bool(options)
        for _ in range(2):
            assert_streams(program, stack.model("N"), inputs_for(stack, batch, total), sizes, zeros, instance)
            instance.reset()
