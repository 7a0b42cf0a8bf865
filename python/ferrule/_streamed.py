"""Compares a streamed program, which takes blocks, with an engine that runs the source model on a window."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ferrule._arguments import Array, quoted
from ferrule._comparison import Comparison, difference
from ferrule._native import Error
from ferrule._peer import Peer
from ferrule._trial import Trial

_MOST_LENGTHS_TRIED = 64


def _timings(trial: Trial, kind: str) -> dict[str, dict[str, Any]]:
    return {port["name"]: port["stream"] for port in trial.signature[kind] if port.get("stream")}


def _rate(timing: dict[str, Any]) -> Fraction:
    return Fraction(timing["positions"], timing["samples"])


def _cut(array: Array, axis: int, start: int, stop: int) -> Array:
    return array[(slice(None),) * axis + (slice(start, stop),)]


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


@dataclass(frozen=True)
class StreamComparison:
    comparisons: list[Comparison]
    calls: int
    remark: str
    """What could not be compared."""


class Stream:
    """The trial's blocks as one signal, after its zeros. Other inputs keep their first value."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._first = trial.samples.inputs(0)
        self._inputs, self._outputs = _timings(trial, "inputs"), _timings(trial, "outputs")
        name, timing = next(iter(self._inputs.items()))
        self._zeros: int = timing["lead_in"]
        self._period: int = timing["period"]
        self._block: int = self._first[name].shape[timing["axis"]]
        if self._block == 0:
            raise Error("an empty block leaves nothing to compare: give a longer one")
        self._reach: int = max((each["receptive_field"] for each in self._outputs.values()), default=1)
        self._latency: int = max((each["latency"] for each in self._outputs.values()), default=0)
        self._window = _fixed_window(trial, name, timing["axis"])

    def recomputing(self, peer: Peer) -> tuple[dict[str, Array], Callable[[], object]]:
        """What `peer` is fed, and what it does, to give one block's outputs without a history."""
        if self._window is None:
            step = max((math.ceil(1 / _rate(each)) for each in self._outputs.values()), default=1)
            samples = _round_up(self._block + max(self._reach - step - self._zeros, 0), self._period)
            return self._accepted(peer, samples)[0], peer.step
        feeds = self._feeds(self._signal(self._window), 0, self._window)
        windows = math.ceil(self._block / max(self._window - self._zeros, 1))
        return feeds, peer.step if windows == 1 else lambda: [peer.step() for _ in range(windows)]

    def compare(self, peer: Peer, calls: int, threads: int) -> StreamComparison:
        """Makes more than `calls` calls if it takes that for the signal to fill every history."""
        wanted = max(calls * self._block, self._reach + self._latency + self._period)
        samples = _round_up(wanted, math.lcm(self._block, self._period))
        slides = not any(each["is_recurrent"] for each in self._outputs.values()) and bool(self._outputs)
        if self._window is None:
            feeds, results = self._accepted(peer, samples)
            name, timing = next(iter(self._inputs.items()))
            seen = feeds[name].shape[timing["axis"]] - self._zeros
            windows = [(0, results)]
        else:
            seen = self._window - self._zeros
            hop = _round_up(samples // calls, self._period)
            starts = range(0, samples + 1, hop) if slides else range(1)
            samples = starts[-1] + seen
            windows = list(self._slide(peer, starts, self._window))
        state = peer.state

        pieces, final_state, fed = self._run_blocks(samples, threads)
        comparisons = [self._compare_output(name, pieces, windows, seen) for name in self._outputs]
        # These stand for the whole signal, so both sides must have come to the end of the same one.
        others = [
            (name, False, got, windows[0][1]) for name, got in pieces[-1].items() if name not in self._outputs
        ]
        others += [(name, True, got, state) for name, got in final_state.items() if name in state]
        if others and (fed != seen or self._latency > 0):
            names = ", ".join(quoted(each[0]) for each in others)
            remark = f"not compared, since the reference cannot stop where the stream does: {names}"
            if not comparisons:
                raise Error(remark)
            return StreamComparison(comparisons, len(pieces), remark)
        comparisons += [
            Comparison(name, is_state, len(pieces), *difference(got, np.asarray(theirs[name])))
            for name, is_state, got, theirs in others
        ]
        return StreamComparison(comparisons, len(pieces), "")

    def _signal(self, samples: int) -> dict[str, Array]:
        blocks = [self._trial.samples.inputs(call) for call in range(math.ceil(samples / self._block))]
        signal = {}
        for name, timing in self._inputs.items():
            joined = np.concatenate([block[name] for block in blocks], timing["axis"])
            padding = [(self._zeros * (axis == timing["axis"]), 0) for axis in range(joined.ndim)]
            signal[name] = np.pad(joined, padding)
        return signal

    def _feeds(self, signal: dict[str, Array], start: int, length: int) -> dict[str, Array]:
        return self._first | {
            name: np.ascontiguousarray(_cut(array, self._inputs[name]["axis"], start, start + length))
            for name, array in signal.items()
        }

    def _accepted(self, peer: Peer, samples: int) -> tuple[dict[str, Array], dict[str, Array]]:
        """The feeds and the results for the first length, from `samples` on, that the model takes."""
        signal = self._signal(samples + self._period)
        refusals = []
        for extra in range(min(self._period, _MOST_LENGTHS_TRIED)):
            feeds = self._feeds(signal, 0, self._zeros + samples + extra)
            peer.reset()
            try:
                return feeds, peer.run(feeds)
            except Error as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _slide(self, peer: Peer, starts: range, window: int) -> Iterator[tuple[int, dict[str, Array]]]:
        signal = self._signal(starts[-1] + window)
        for start in starts:
            peer.reset()
            results = peer.run(self._feeds(signal, start, window))
            # An engine may write its next results over these.
            yield start, {name: np.array(array) for name, array in results.items()}

    def _run_blocks(self, samples: int, threads: int) -> tuple[list[dict[str, Array]], dict[str, Array], int]:
        """Each call's outputs, the last state, and how many samples were fed."""
        instance, signal = self._trial.instance(threads), self._signal(samples)
        pieces, fed = [], 0
        while fed < samples:
            size = min(self._block, samples - fed)
            try:
                pieces.append(instance.run(self._feeds(signal, self._zeros + fed, size)))
            except Error:
                if size == self._block:
                    raise
                # The program takes no block so short.
                size = self._block
                pieces.append(instance.run(self._feeds(signal, self._zeros + fed, size)))
            fed += size
        return pieces, dict(instance.state), fed

    def _compare_output(
        self,
        name: str,
        pieces: list[dict[str, Array]],
        windows: list[tuple[int, dict[str, Array]]],
        seen: int,
    ) -> Comparison:
        timing = self._outputs[name]
        axis, rate = timing["axis"], _rate(timing)
        got = np.concatenate([piece[name] for piece in pieces], axis)
        ends = np.cumsum([piece[name].shape[axis] for piece in pieces])
        # The model's own padding shows at a window's end, and at the start of each but the first.
        last = math.floor((seen - timing["latency"]) * rate)
        padded = max(math.ceil((timing["receptive_field"] - self._zeros - 1) * rate), 0)
        if last <= 0:
            raise Error(f"the model's window is too short to hold a finished position of {quoted(name)}")
        places: list[int] = []
        expected = []
        for start, results in windows:
            first = min(padded, last) if start > 0 else 0
            expected.append(_cut(results[name], axis, timing["lead_in"] + first, timing["lead_in"] + last))
            places += range(int(start * rate) + first, int(start * rate) + last)
        returned = [place for place in places if place < got.shape[axis]]
        ours, theirs = got.take(returned, axis), np.concatenate(expected, axis)
        found = difference(ours, theirs)
        call = len(pieces)
        if ours.shape == theirs.shape:
            gaps = np.nan_to_num(np.abs(ours.astype(np.float64) - theirs), nan=math.inf)
            place = returned[np.unravel_index(gaps.argmax(), gaps.shape)[axis]] if gaps.size else 0
            call = int(np.searchsorted(ends, place, side="right")) + 1
        return Comparison(name, False, call, *found)


def _fixed_window(trial: Trial, name: str, axis: int) -> int | None:
    """The one length that the source model takes, if it takes only one."""
    declared = None if trial.model is None else trial.source.inputs.get(name)
    length = declared[1][axis] if declared and declared[1] else None
    return length if isinstance(length, int) else None
