"""Times a PackRunner on MiniLM beside each way of batching for ONNX Runtime, and checks the results."""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

import ferrule
from ferrule.runners import PackRunner
from real_models import MINILM_VOCABULARY, UnavailableError, minilm_case

Array = NDArray[Any]
REQUESTS = 128
TOLERANCE = 1e-4
SPINNING_SECONDS = 0.25
"""ONNX Runtime's threads spin for a while after a call, which would slow whatever is timed next."""


def draw_sequences(seed: int) -> list[Array]:
    random = np.random.default_rng(seed)
    lengths = np.clip(np.rint(random.lognormal(np.log(24), 0.8, REQUESTS)), 1, 256).astype(int)
    return [random.integers(0, MINILM_VOCABULARY, int(length)) for length in lengths]


def padded(sequences: Sequence[Array]) -> dict[str, Array]:
    lengths = np.array([len(sequence) for sequence in sequences])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(sequences)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def in_batches(sequences: Sequence[Array], size: int) -> list[dict[str, Array]]:
    return [padded(sequences[start : start + size]) for start in range(0, len(sequences), size)]


def run_each(session: Any, batches: Sequence[dict[str, Array]]) -> list[Array]:
    return [session.run(None, feeds)[0] for feeds in batches]


def submit_all(runner: PackRunner, requests: Sequence[dict[str, Array]]) -> list[Array]:
    futures = [runner.submit(feeds) for feeds in requests]
    return [future.result()["last_hidden_state"] for future in futures]


def seconds_of(work: Callable[[], object]) -> float:
    time.sleep(SPINNING_SECONDS)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(threads: int, rounds: int, seed: int) -> bool:
    """Prints the table, and returns whether the results agree."""
    path = minilm_case().path
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    sequences = draw_sequences(seed)
    requests = in_batches(sequences, 1)
    by_length = sorted(sequences, key=len)
    with PackRunner(ferrule.compile(path), threads=threads) as runner:
        ways = {
            "Ferrule, PackRunner": partial(submit_all, runner, requests),
            "ONNX Runtime, padded batches of 32": partial(run_each, session, in_batches(sequences, 32)),
            "ONNX Runtime, single requests": partial(run_each, session, requests),
            "ONNX Runtime, sorted batches of 8": partial(run_each, session, in_batches(by_length, 8)),
            "ONNX Runtime, sorted batches of 32": partial(run_each, session, in_batches(by_length, 32)),
        }
        packed, _, single, *_ = (work() for work in ways.values())
        times = np.array([[seconds_of(work) for work in ways.values()] for _ in range(rounds)])

    print(f"{REQUESTS} requests, {sum(map(len, sequences))} tokens, {threads} threads; medians of {rounds}.")
    print(f"{'':<36}{'requests/s':>12}{'PackRunner is':>15}{'spread':>16}")
    for name, seconds in zip(ways, times.T, strict=True):
        ratios = seconds / times[:, 0]
        spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
        print(
            f"{name:<36}{REQUESTS / statistics.median(seconds):>12.0f}{np.median(ratios):>14.2f}x{spread:>16}"
        )
    error = max(np.abs(a - b).max() / (1 + np.abs(b).max()) for a, b in zip(packed, single, strict=True))
    print(f"Error beside single requests: {error:.1e}, {'ok' if error <= TOLERANCE else 'WRONG'}")
    return bool(error <= TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        return 0 if measure(arguments.threads, arguments.rounds, arguments.seed) else 1
    except (UnavailableError, ferrule.Error) as error:
        print(f"FAILED: {error}")
        return 1


if __name__ == "__main__":
    sys.exit(main())
