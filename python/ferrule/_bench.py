"""Times a program, alone or side by side with other engines."""

from __future__ import annotations

import functools
import json
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ferrule import _native
from ferrule._arguments import (
    Path,
    Sources,
    as_amount,
    as_delegate_settings,
    as_int,
    as_name,
    as_names,
    as_path,
)
from ferrule._comparison import Comparison, compare_calls
from ferrule._diagnosis import diagnose
from ferrule._export_engines import Engine, is_export, is_package, open_engine
from ferrule._export_trial import ExportInstance, OpenTrial, open_for_export
from ferrule._native import Error, duration_text, table_text
from ferrule._peers import peer_named
from ferrule._program import Program
from ferrule._streamed import Stream
from ferrule._trial import Inputs, Trial, open_trial

_ROUNDS = 20
_COMPARED_CALLS = 3
_LONGEST_SEQUENCE = 256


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

    def run_round(self, seconds: float, sequence_calls: int | None) -> list[float]:
        """The microseconds of each call. With `sequence_calls`, the state starts again after so many."""
        self.restart()
        # Not timed, since another engine has had the caches.
        self.step()
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            if times or sequence_calls is not None:
                self.restart()
            if sequence_calls is None:
                times += self._run_sequence(deadline, math.inf)
            else:
                times += self._run_sequence(math.inf, sequence_calls)
        return times

    def _run_sequence(self, deadline: float, most_calls: float) -> list[float]:
        step, clock = self.step, time.perf_counter
        times: list[float] = []
        end = -math.inf
        try:
            while end < deadline and len(times) < most_calls:
                begin = clock()
                step()
                end = clock()
                times.append((end - begin) * 1e6)
        except Exception:
            # A cache has reached its bound. The engines' exceptions have no common base.
            if not times:
                raise
        return times

    def medians(self) -> Any:
        return np.array([np.median(times) for times in self.rounds])

    def figures(self) -> tuple[dict[str, Any], str]:
        """The figures, and the histogram as text."""
        encoded, histogram = _native.call_figures([each for times in self.rounds for each in times])
        return json.loads(encoded), histogram


def _own_contestant(trial: Trial, threads: int) -> _Contestant:
    instance = trial.instance(threads)

    def restart() -> None:
        instance.reset()
        instance.state = trial.samples.given_state()

    return _Contestant(functools.partial(instance.run, trial.samples.inputs(0)), restart)


def _agreement(comparisons: list[Comparison], tolerance: float) -> dict[str, Any]:
    error = max((each.error for each in comparisons), default=0.0)
    return {"error": error if error < math.inf else None, "agrees": error <= tolerance}


def _export_contestant(
    engine: Engine, trial: Trial, threads: int, calls: int
) -> tuple[_Contestant, dict[str, Any]]:
    if engine.obstacle is not None:
        raise Error(engine.obstacle)
    instance = ExportInstance(trial, engine)
    agreement = _agreement(
        compare_calls(trial, instance, calls, threads), engine.tolerance or trial.tolerance
    )
    contestant = _Contestant(functools.partial(instance.run, trial.samples.inputs(0)), instance.reset)
    return contestant, {"version": f"in {engine.title}", "caveat": None, **agreement}


def _peer_contestant(name: str, trial: Trial, threads: int, calls: int) -> tuple[_Contestant, dict[str, Any]]:
    peer = peer_named(name)(trial, threads)
    step: Callable[[], object] = peer.step
    if trial.is_streamed:
        stream = Stream(trial)
        comparisons = stream.compare(peer, calls, threads).comparisons
        inputs, step = stream.recomputing(peer)
    else:
        comparisons, inputs = compare_calls(trial, peer, calls, threads), trial.samples.inputs(0)

    def restart() -> None:
        peer.reset()
        peer.feed(inputs)

    facts = {"version": peer.version, "caveat": peer.caveat.strip(" ()") or None}
    return _Contestant(step, restart), facts | _agreement(comparisons, trial.tolerance)


def _sequence_calls(trial: Trial, threads: int, seconds: float) -> int | None:
    """How many calls to make from the first state, if that grows or soon reaches a bound.

    Where each call costs more than the last, all engines must make the same calls.
    """
    instance, inputs = trial.instance(threads), trial.samples.inputs(0)

    def state_size() -> int:
        """A stream's histories are left out: they vary with the strides, and do not go on growing."""
        state = instance.state
        return sum(state[port["name"]].size for port in trial.source_states)

    instance.run(inputs)
    first = state_size()
    calls, deadline = 1, time.perf_counter() + seconds
    while calls < _COMPARED_CALLS or (calls < _LONGEST_SEQUENCE and time.perf_counter() < deadline):
        try:
            instance.run(inputs)
        except Error:
            return calls
        calls += 1
    return calls if state_size() > first else None


def _side_by_side(
    trial: Trial, export: Engine | None, peers: list[str], threads: int, seconds: float
) -> tuple[dict[str, Any], str]:
    """Alternates short rounds, so that a change in the machine's speed falls on every engine alike."""
    ours = _own_contestant(trial, threads)
    contestants = {"ferrule": ours}
    engines: dict[str, dict[str, Any]] = {"ferrule": {"version": _native.version}}
    skipped = {}
    sequence_calls = _sequence_calls(trial, threads, seconds / _ROUNDS)
    compared_calls = min(_COMPARED_CALLS, sequence_calls or _COMPARED_CALLS)
    makers = {} if export is None else {"export": functools.partial(_export_contestant, export)}
    makers |= {name: functools.partial(_peer_contestant, name) for name in peers}
    for name, make in makers.items():
        try:
            contestants[name], engines[name] = make(trial, threads, compared_calls)
        except Error as error:
            skipped[name] = str(error)
    if len(contestants) == 1:
        return {"engines": {}, "skipped": skipped}, ""

    order = list(contestants.values())
    for contestant in order:
        contestant.run_round(seconds / 5, sequence_calls)
    for _ in range(_ROUNDS):
        order.reverse()
        for contestant in order:
            if threads > 1:
                _wait_for_idle_threads()
            contestant.rounds.append(contestant.run_round(seconds / _ROUNDS, sequence_calls))

    histograms = ""
    for name, contestant in contestants.items():
        figures, histogram = contestant.figures()
        engines[name] |= figures
        histograms += f"\n{name}, from Python\n{histogram}"
        if contestant is not ours:
            low, median, high = np.percentile(contestant.medians() / ours.medians(), [10, 50, 90]).tolist()
            engines[name] |= {"speedup": median, "speedup_spread": [low, high]}
    table = _engines_text(engines, trial.tolerance)
    return {"engines": engines, "skipped": skipped}, f"{histograms}\n{table}"


def _first_difference(trial: Trial, threads: int) -> tuple[dict[str, Any], str]:
    """Where the program departs from the reference, if it does, and not only a peer."""
    if trial.model is None or trial.is_streamed:
        return {}, ""
    found = diagnose(trial, _COMPARED_CALLS, threads, trial.tolerance)
    if found.node is None:
        return {}, ""
    return {"first_difference": {"node": found.node, "op": found.op, "backend": found.backend}}, f"{found}\n"


def _engines_text(engines: dict[str, dict[str, Any]], tolerance: float) -> str:
    rows = [
        [
            "from Python",
            "median",
            "p99",
            "p99.9",
            "worst",
            "calls/s",
            "Ferrule's speed",
            "difference in results",
        ]
    ]
    for name, engine in engines.items():
        row = [
            f"{name} {engine['version']}",
            duration_text(engine["median_us"]),
            duration_text(engine["p99_us"]),
            "too few calls" if engine["p999_us"] is None else duration_text(engine["p999_us"]),
            duration_text(engine["max_us"]),
        ]
        row.append(f"{engine['calls_per_second']:.1f}")
        if "speedup" in engine:
            row.append("{:.2f}x ({:.2f} to {:.2f})".format(engine["speedup"], *engine["speedup_spread"]))
            error = "not alike" if engine["error"] is None else f"{engine['error']:.1e}"
            row.append(error if engine["agrees"] else f"{error}, PAST {tolerance:g}")
        rows.append(row)
    caveats = [f"{name}: {engine['caveat']}\n" for name, engine in engines.items() if engine.get("caveat")]
    return table_text(rows, "<>>>>><<") + "".join(caveats)


@contextmanager
def open_with_export(
    opener: OpenTrial,
    source: object,
    export: Path | None,
    options: dict[str, Any],
    inputs: Inputs,
    threads: int,
) -> Iterator[tuple[Trial, Engine | None]]:
    if is_package(source):
        raise Error("an .mlpackage is timed beside the model that it was made from: give that first")
    if export is not None and not is_export(export):
        raise Error("export must be the path of a .pte file or an .mlpackage")
    engine = None if export is None else open_engine(export, as_int(threads, "threads", least=1))
    can_run = engine is not None and engine.obstacle is None
    with (
        open_for_export(opener, engine, options, bool(inputs))
        if engine and can_run
        else opener(options) as trial
    ):
        yield trial, engine


def bench_trial(
    trial: Trial,
    export: Engine | None,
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
    for name in peers:
        peer_named(name)
    threads, seconds = as_int(threads, "threads", least=1), as_amount(seconds, "seconds")
    calls = 0 if calls is None else as_int(calls, "calls", least=1)
    trace_path = b"" if trace is None else as_path(trace, "trace")
    encoded, text = _native.benchmark(trial.samples, threads, seconds, calls, bool(profile), trace_path)
    report = json.loads(encoded)
    if peers or export is not None:
        comparison, comparison_text = _side_by_side(trial, export, peers, threads, seconds)
        report |= comparison
        text += comparison_text
        if not all(engine.get("agrees", True) for engine in report["engines"].values()):
            difference, difference_text = _first_difference(trial, threads)
            report |= difference
            text += difference_text
    report["fallback_reason"] = report["fallback_reason"] or next(iter(trial.fallback_reasons), None)
    return report, text


def _bench_runner(trial: Trial, runner: object, seconds: float, given: dict[str, object]) -> dict[str, Any]:
    wait = as_amount(given.pop("batch_timeout") or 0, "batch_timeout")
    counts = {name: 0 if value is None else as_int(value, name, least=1) for name, value in given.items()}
    kind, seconds = as_name(runner, "runner"), as_amount(seconds, "seconds")
    report: dict[str, Any] = json.loads(_native.runner_benchmark(trial.samples, kind, counts, seconds, wait))
    return report


def bench(
    source: Sources | Program,
    export: Path | None = None,
    *,
    against: str | Sequence[str] = (),
    inputs: Inputs = None,
    method: int | str | None = None,
    threads: int = 1,
    seconds: float = 1.0,
    calls: int | None = None,
    profile: bool = False,
    trace: Path | None = None,
    runner: str | None = None,
    clients: int | None = None,
    workers: int | None = None,
    rows: int | None = None,
    max_batch: int | None = None,
    batch_timeout: float | None = None,
    seed: int = 0,
    remote: str | None = None,
    token: str | None = None,
    timeout: float | None = None,
    device: int | str | None = None,
    **compile_options: Any,
) -> dict[str, Any]:
    """Times calls, and returns what `ferrule bench --json` prints.

    Args:
        source: A program, a .fer file, or a model to compile with `compile_options`.
        export: A .pte file or an .mlpackage made from it, to time in its own runtime, as the engine "export".
        against: Engines to time side by side: "onnxruntime", "openvino", "executorch", "torch", "torch:mps",
            "torch:cuda". One that cannot run is listed, with the reason, under "skipped".
        inputs: Arrays for some inputs, or for state to start from. The other inputs get seeded noise.
        seconds: How long to time each engine for.
        calls: Times exactly this many of Ferrule's own calls instead.
        profile: Also times each step.
        trace: A file to write for Perfetto.
        runner: Drives "light", "model", "host-concat", "fusion" or "pack" from many threads instead, and
            counts failures. `clients`, `workers`, `rows`, `max_batch` and `batch_timeout` are as the flags.
        remote: With `token`, `timeout` and `device`, as in `Program.instance`. Given no address, a program
            that needs a worker gets a local one.
    """
    delegates = as_delegate_settings(remote=remote, token=token, timeout=timeout, device=device)
    load = {
        "clients": clients,
        "workers": workers,
        "rows": rows,
        "max_batch": max_batch,
        "batch_timeout": batch_timeout,
    }
    if runner is None and (needless := [name for name, value in load.items() if value is not None]):
        raise Error(f"{needless[0]} needs a runner")
    if runner is not None and (export or against or profile or trace is not None):
        raise Error("a runner cannot be timed with an export, against, profile or trace")

    def opener(options: dict[str, Any]) -> AbstractContextManager[Trial]:
        return open_trial(source, None, method, inputs, seed, options, delegates, threads)

    with open_with_export(opener, source, export, compile_options, inputs, threads) as (trial, engine):
        if runner is not None:
            report = _bench_runner(trial, runner, seconds, {**load, "threads": threads, "calls": calls})
        else:
            report, _ = bench_trial(
                trial,
                engine,
                against=against,
                threads=threads,
                seconds=seconds,
                calls=calls,
                profile=profile,
                trace=trace,
            )
    if report["fallback_reason"] is not None:
        warnings.warn(_native.fallback_warning(report["fallback_reason"]), stacklevel=2)
    return report
