"""Times a program, alone or side by side with other engines."""

from __future__ import annotations

import functools
import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ferrule import _native
from ferrule._arguments import Path, Sources, as_amount, as_int, as_names, as_path, quoted
from ferrule._comparison import compare_calls
from ferrule._native import Error, duration_text, table_text
from ferrule._peers import PEER_NAMES, open_peer
from ferrule._program import Program
from ferrule._trial import Inputs, Trial, make_trial

_ROUNDS = 20
_COMPARED_CALLS = 3
_TOLERANCE = 1e-4


def _wait_for_idle_threads() -> None:
    """Workers spin for a while after a call, and would take a core from the next engine."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


@dataclass
class _Contestant:
    step: Callable[[], object]
    restart: Callable[[], object]
    rounds: list[list[float]] = field(default_factory=list)

    def run_round(self, seconds: float, most_calls: float) -> list[float]:
        """The microseconds of each call. The first is not timed, since another engine has had the caches."""
        step, clock = self.step, time.perf_counter
        self.restart()
        step()
        times: list[float] = []
        end = clock()
        deadline = end + seconds
        while not times or (end < deadline and len(times) < most_calls):
            begin = clock()
            step()
            end = clock()
            times.append((end - begin) * 1e6)
        return times

    def medians(self) -> Any:
        return np.array([np.median(times) for times in self.rounds])

    def figures(self) -> dict[str, Any]:
        times = np.concatenate(self.rounds)
        return {
            "median_us": float(np.median(times)),
            "p99_us": float(np.percentile(times, 99)),
            "calls_per_second": float(1e6 / times.mean()),
        }


def _own_contestant(trial: Trial, threads: int) -> _Contestant:
    instance = trial.instance(threads)

    def restart() -> None:
        instance.reset()
        instance.state = trial.samples.given_state()

    return _Contestant(functools.partial(instance.run, trial.samples.inputs(0)), restart)


def _peer_contestant(name: str, trial: Trial, threads: int) -> tuple[_Contestant, dict[str, Any]]:
    peer = open_peer(name, trial, threads)
    error = max((each.error for each in compare_calls(trial, peer, _COMPARED_CALLS, threads)), default=0.0)
    inputs = trial.samples.inputs(0)

    def restart() -> None:
        peer.reset()
        peer.feed(inputs)

    facts = {
        "version": peer.version,
        "error": error if error < math.inf else None,
        "agrees": error <= _TOLERANCE,
    }
    return _Contestant(peer.step, restart), facts


def _has_growing_state(trial: Trial) -> bool:
    instance = trial.instance(1)
    shapes = []
    for call in range(2):
        instance.run(trial.samples.inputs(call))
        shapes.append([value.shape for value in instance.state.values()])
    return shapes[0] != shapes[1]


def _side_by_side(trial: Trial, peers: list[str], threads: int, seconds: float) -> dict[str, Any]:
    """Alternates short rounds, so that a change in the machine's speed falls on every engine alike."""
    ours = _own_contestant(trial, threads)
    contestants = {"ferrule": ours}
    engines: dict[str, dict[str, Any]] = {"ferrule": {"version": _native.version}}
    skipped = {}
    for name in peers:
        try:
            contestants[name], engines[name] = _peer_contestant(name, trial, threads)
        except Error as error:
            skipped[name] = str(error)
    if len(contestants) == 1:
        return {"engines": {}, "skipped": skipped}

    # Where each call costs more than the last, all must make the same calls.
    most_calls = 1 if _has_growing_state(trial) else math.inf
    order = list(contestants.values())
    for contestant in order:
        contestant.run_round(seconds / 5, most_calls)
    for _ in range(_ROUNDS):
        order.reverse()
        for contestant in order:
            if threads > 1:
                _wait_for_idle_threads()
            contestant.rounds.append(contestant.run_round(seconds / _ROUNDS, most_calls))

    for name, contestant in contestants.items():
        engines[name] |= contestant.figures()
        if contestant is not ours:
            low, median, high = np.percentile(contestant.medians() / ours.medians(), [10, 50, 90]).tolist()
            engines[name] |= {"speedup": median, "speedup_spread": [low, high]}
    return {"engines": engines, "skipped": skipped}


def engines_text(engines: dict[str, dict[str, Any]]) -> str:
    rows = [["from Python", "median", "p99", "calls/s", "Ferrule's speed", "difference in results"]]
    for name, engine in engines.items():
        row = [
            f"{name} {engine['version']}",
            duration_text(engine["median_us"]),
            duration_text(engine["p99_us"]),
        ]
        row.append(f"{engine['calls_per_second']:.1f}")
        if "speedup" in engine:
            row.append("{:.2f}x ({:.2f} to {:.2f})".format(engine["speedup"], *engine["speedup_spread"]))
            error = "not alike" if engine["error"] is None else f"{engine['error']:.1e}"
            row.append(error if engine["agrees"] else f"{error}, PAST {_TOLERANCE:g}")
        rows.append(row)
    return table_text(rows, "<>>><<")


def bench_trial(
    trial: Trial,
    *,
    against: object,
    threads: int,
    seconds: float,
    calls: int | None,
    profile: bool,
    trace: Path | None,
) -> tuple[dict[str, Any], str]:
    """The report as a dict and as text."""
    peers = list(
        dict.fromkeys(as_names(against.split(",") if isinstance(against, str) else against, "against"))
    )
    if unknown := [name for name in peers if name not in PEER_NAMES]:
        raise Error(f"there is no peer {quoted(unknown[0])}; there are: {', '.join(PEER_NAMES)}")
    threads, seconds = as_int(threads, "threads", least=1), as_amount(seconds, "seconds")
    calls = 0 if calls is None else as_int(calls, "calls", least=1)
    trace_path = b"" if trace is None else as_path(trace, "trace")
    encoded, text = _native.benchmark(trial.samples, threads, seconds, calls, bool(profile), trace_path)
    report = json.loads(encoded)
    if peers:
        report |= _side_by_side(trial, peers, threads, seconds)
        text += "\n" + engines_text(report["engines"]) if report["engines"] else ""
    return report, text


def bench(
    source: Sources | Program,
    *,
    against: str | Sequence[str] = (),
    inputs: Inputs = None,
    method: int | str | None = None,
    threads: int = 1,
    seconds: float = 1.0,
    calls: int | None = None,
    profile: bool = False,
    trace: Path | None = None,
    seed: int = 0,
    **compile_options: Any,
) -> dict[str, Any]:
    """Times calls, and returns what `ferrule bench --json` prints.

    Args:
        source: A program, a .fer file, or a model to compile with `compile_options`.
        against: Engines to time side by side: "onnxruntime", "openvino". One that cannot run is listed, with
            the reason, under "skipped".
        inputs: Arrays for some inputs, or for state to start from. The other inputs get seeded noise.
        seconds: How long to time each engine for.
        calls: Times exactly this many of Ferrule's own calls instead.
        profile: Also times each step.
        trace: A file to write for Perfetto.
    """
    trial = make_trial(source, None, method, inputs, seed, compile_options)
    report, _ = bench_trial(
        trial, against=against, threads=threads, seconds=seconds, calls=calls, profile=profile, trace=trace
    )
    return report
