"""Times engines that run different files, in the way that `ferrule.bench` times those that run one."""

import functools
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ferrule
from ferrule._arguments import as_delegate_settings
from ferrule._bench import _Contestant, _wait_for_idle_threads
from ferrule._peer import Peer
from ferrule._peers import peer_named
from ferrule._trial import open_trial

Call = Callable[[], object]
_ROUNDS = 15


def own_call(path: Path, inputs: Mapping[str, Any], threads: int = 1, **options: Any) -> Call:
    return functools.partial(
        ferrule.compile(path, **options).instance(threads=threads).run, list(inputs.values())
    )


def open_peer(
    engine: str | type[Peer], path: Path, inputs: Mapping[str, Any], threads: int, **options: Any
) -> Peer:
    """With the settings that `ferrule.bench` gives that engine, and fed these inputs."""
    settings = as_delegate_settings(remote=None, token=None, timeout=None, device=None)
    with open_trial(path, None, None, list(inputs.values()), 0, options, settings, threads) as trial:
        peer = (peer_named(engine) if isinstance(engine, str) else engine)(trial, threads)
        peer.feed(trial.samples.inputs(0))
    return peer


class Turns:
    """Each call's microseconds, in short alternating rounds."""

    def __init__(self, calls: Mapping[str, Call], seconds: float = 0.6, threads: int = 1) -> None:
        self._rounds: dict[str, list[float]] = {name: [] for name in calls}
        order = list(calls)
        for _ in range(_ROUNDS):
            order.reverse()
            for name in order:
                if threads > 1:
                    _wait_for_idle_threads()
                times = _Contestant(calls[name], restart=lambda: None).run_round(seconds / _ROUNDS, None)
                self._rounds[name].append(statistics.median(times))

    def milliseconds(self, name: str) -> float:
        return statistics.median(self._rounds[name]) / 1000

    def ratio(self, name: str, other: str) -> float:
        """How many times as long the first takes."""
        return statistics.median(a / b for a, b in zip(self._rounds[name], self._rounds[other], strict=True))
