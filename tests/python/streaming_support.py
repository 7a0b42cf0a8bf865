"""Feeds a streamed program block by block, and compares it with ONNX Runtime on the whole signal."""

import numpy as np

from support import assert_agrees, reference_session, run_reference


def timings(program, kind):
    return {port["name"]: port.get("stream") for port in program.summary()["methods"][0][kind]}


def random_blocks(rng, total):
    """Sizes that add up to `total`, with empty and single ones among them."""
    sizes = []
    while sum(sizes) < total:
        sizes.append(min(int(rng.choice([0, 1, 1, 2, 3, 5, 8, 21, 40])), total - sum(sizes)))
    return sizes


def run_in_blocks(program, instance, inputs, sizes):
    """Each streamed output's pieces, joined, and the last value of each other one."""
    axes = {name: timing["axis"] for name, timing in timings(program, "inputs").items() if timing}
    calls, start = [], 0
    for size in sizes:
        blocks = {name: inputs[name].take(range(start, start + size), axis) for name, axis in axes.items()}
        calls.append(instance.run(inputs | blocks))
        start += size
    return {
        name: np.concatenate([call[name] for call in calls], timing["axis"]) if timing else calls[-1][name]
        for name, timing in timings(program, "outputs").items()
    }


def assert_streams(program, model, inputs, sizes, zeros, instance=None):
    """`model` takes the whole signal. All but the last `latency` samples' worth must have been returned."""
    got = run_in_blocks(program, instance or program.instance(), inputs, sizes)
    whole = dict(inputs)
    for name, timing in timings(program, "inputs").items():
        if timing:
            assert timing["lead_in"] == zeros
            before = [(zeros * (axis == timing["axis"]), 0) for axis in range(inputs[name].ndim)]
            whole[name] = np.pad(inputs[name], before)
    reference = run_reference(reference_session(model), whole)
    for name, timing in timings(program, "outputs").items():
        if timing:
            count = got[name].shape[timing["axis"]]
            assert count >= max(
                (sum(sizes) - timing["latency"]) * timing["positions"] // timing["samples"], 1
            )
            places = range(timing["lead_in"], timing["lead_in"] + count)
            reference[name] = reference[name].take(places, timing["axis"])
    assert_agrees(got, reference)
    return got
