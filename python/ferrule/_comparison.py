"""Measures how far a program's results are from another engine's."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ferrule._arguments import Array
from ferrule._export_trial import ExportInstance
from ferrule._peer import Peer
from ferrule._trial import Trial


@dataclass(frozen=True)
class Comparison:
    """How one output or state differs from the reference's, in the call where it differs most."""

    name: str
    is_state: bool
    call: int
    error: float
    """`max|got - ref| / (1 + max|ref|)`; infinite where something that must be equal is not."""
    worst: str
    """The worst element, or what else is wrong."""
    magnitude: float | None
    """The largest finite `|ref|` of any call; None unless it holds floats."""
    cosine: float | None = None
    """The least of any call, between the two sides' finite floats; None if either has only zeros."""


def _is_float(array: Array) -> bool:
    return array.dtype.kind not in "biu"


def _cosine(ours: Array, theirs: Array) -> float | None:
    is_finite = np.isfinite(ours) & np.isfinite(theirs)
    sides = [side[is_finite] for side in (ours, theirs)]
    if not all(side.any() for side in sides):
        return None
    a, b = (side / np.abs(side).max() for side in sides)
    return float(a @ b / np.sqrt((a @ a) * (b @ b)))


def difference(got: Array, reference: Array) -> tuple[float, str, float | None, float | None]:
    """The `error`, `worst`, `magnitude` and `cosine` of a `Comparison`."""
    if got.dtype != reference.dtype or got.shape != reference.shape:
        return (
            math.inf,
            f"got {got.dtype} {list(got.shape)}, expected {reference.dtype} {list(reference.shape)}",
            None,
            None,
        )
    if got.size == 0:
        return 0.0, "no elements", None, None
    magnitude = cosine = None
    if _is_float(reference):
        ours, theirs = got.astype(np.float64), reference.astype(np.float64)
        magnitude = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        cosine = _cosine(ours, theirs)
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = np.abs(ours - theirs) / (1 + magnitude)
        is_equal = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        errors = np.where(is_equal, 0, np.where(np.isnan(gaps), np.inf, gaps))
    else:
        errors = np.where(got == reference, 0, np.inf)
    place = np.unravel_index(errors.argmax(), errors.shape)
    worst = f"{[int(i) for i in place]}: got {got[place]!s}, expected {reference[place]!s}"
    return float(errors[place]), worst, magnitude, cosine


def compare_calls(
    trial: Trial, peer: Peer | ExportInstance, calls: int, threads: int, stop_past: float = math.inf
) -> list[Comparison]:
    """Runs both sides on the same inputs, each with its own state, until an error is past `stop_past`."""
    instance = trial.instance(threads)
    peer.reset()
    worst: dict[tuple[str, bool], Comparison] = {}
    for call in range(calls):
        inputs = trial.samples.inputs(call)
        outputs = instance.run(inputs)
        their_outputs, their_state = peer.run(inputs), peer.state
        state = {name: value for name, value in instance.state.items() if name in their_state}
        for is_state, ours, theirs in (False, outputs, their_outputs), (True, state, their_state):
            for name, got in ours.items():
                now = Comparison(name, is_state, call + 1, *difference(got, np.asarray(theirs[name])))
                before = worst.get((name, is_state), now)
                magnitude = max(
                    (each.magnitude for each in (now, before) if each.magnitude is not None), default=None
                )
                cosine = min((each.cosine for each in (now, before) if each.cosine is not None), default=None)
                worst[name, is_state] = replace(
                    now if now.error > before.error else before, magnitude=magnitude, cosine=cosine
                )
        if any(each.error > stop_past for each in worst.values()):
            break
    return list(worst.values())
