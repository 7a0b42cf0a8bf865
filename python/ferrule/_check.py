"""Compares a program with ONNX Runtime running its source."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ferrule._arguments import Array, Path, Sources, as_amount, as_int, quoted
from ferrule._native import Error, table_text
from ferrule._peers import OnnxRuntime, Peer
from ferrule._program import Program
from ferrule._trial import Inputs, Trial, make_trial

# Under this many tolerances, not even the first digit of a value is checked.
_NEAR_ZERO_TOLERANCES = 10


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


def _is_float(array: Array) -> bool:
    return array.dtype.kind not in "biu"


def difference(got: Array, reference: Array) -> tuple[float, str, float | None]:
    """The `error`, `worst` and `magnitude` of a `Comparison`."""
    if got.dtype != reference.dtype or got.shape != reference.shape:
        return (
            math.inf,
            f"got {got.dtype} {list(got.shape)}, expected {reference.dtype} {list(reference.shape)}",
            None,
        )
    if got.size == 0:
        return 0.0, "no elements", None
    magnitude = None
    if _is_float(reference):
        ours, theirs = got.astype(np.float64), reference.astype(np.float64)
        magnitude = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = np.abs(ours - theirs) / (1 + magnitude)
        is_equal = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        errors = np.where(is_equal, 0, np.where(np.isnan(gaps), np.inf, gaps))
    else:
        errors = np.where(got == reference, 0, np.inf)
    place = np.unravel_index(errors.argmax(), errors.shape)
    worst = f"{[int(i) for i in place]}: got {got[place]!s}, expected {reference[place]!s}"
    return float(errors[place]), worst, magnitude


def compare_calls(trial: Trial, peer: Peer, calls: int, threads: int) -> list[Comparison]:
    """Runs both sides on the same inputs, each with its own state."""
    instance = trial.instance(threads)
    peer.reset()
    worst: dict[tuple[str, bool], Comparison] = {}
    for call in range(calls):
        inputs = trial.samples.inputs(call)
        outputs = instance.run(inputs)
        for is_state, ours, theirs in (False, outputs, peer.run(inputs)), (True, instance.state, peer.state):
            for name, got in ours.items():
                now = Comparison(name, is_state, call + 1, *difference(got, np.asarray(theirs[name])))
                before = worst.get((name, is_state), now)
                magnitude = max(
                    (each.magnitude for each in (now, before) if each.magnitude is not None), default=None
                )
                worst[name, is_state] = replace(
                    now if now.error > before.error else before, magnitude=magnitude
                )
    return list(worst.values())


@dataclass(frozen=True, repr=False)
class CheckReport:
    """The result of `check`. It is true if the program passed, and prints as `ferrule check` does."""

    comparisons: list[Comparison]
    calls: int
    tolerance: float
    reference: str
    note: str
    """Which sizes were picked, and which inputs got noise where others were given."""

    @property
    def ok(self) -> bool:
        return self.error <= self.tolerance

    @property
    def error(self) -> float:
        return max((each.error for each in self.comparisons), default=0.0)

    @property
    def warnings(self) -> list[str]:
        return [
            f"the reference's {'state' if each.is_state else 'output'} {quoted(each.name)} is so near zero "
            f"(its largest finite value is {each.magnitude:.1e}) that almost any answer would pass: "
            "give real input, with --input or inputs="
            for each in self.comparisons
            if each.magnitude is not None
            and each.magnitude < _NEAR_ZERO_TOLERANCES * self.tolerance
            and each.error <= self.tolerance
        ]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [["", "name", "error", "", "worst element"]]
        for each in self.comparisons:
            verdict = "ok" if each.error <= self.tolerance else "FAILED"
            kind = "state" if each.is_state else "output"
            rows.append([kind, each.name, f"{each.error:.1e}", verdict, f"call {each.call}, {each.worst}"])
        verdict, relation = ("passed", "within") if self.ok else ("FAILED", "past")
        conclusion = (
            f"{verdict}: over {self.calls} call{'s' * (self.calls != 1)} against {self.reference}, "
            f"the largest error is {self.error:.1e}, {relation} the tolerance of {self.tolerance:g}"
        )
        return (
            table_text(rows, "<<><<") + "".join(f"warning: {text}\n" for text in self.warnings) + conclusion
        )


def check(
    source: Sources,
    program: Program | Path | bytes | None = None,
    *,
    inputs: Inputs = None,
    calls: int = 8,
    tolerance: float = 1e-4,
    method: int | str | None = None,
    threads: int = 1,
    seed: int = 0,
    **compile_options: Any,
) -> CheckReport:
    """Compares consecutive calls with ONNX Runtime's, with its graph optimisations off.

    Args:
        source: The model, as `compile` takes it.
        program: What it was compiled to. By default it is compiled now, with `compile_options`.
        inputs: Arrays for some inputs, or for state to start from. The other inputs get seeded noise.
        tolerance: The most that `max|got - ref| / (1 + max|ref|)` may be, for each float output and state.
    """
    calls = as_int(calls, "calls", least=1)
    tolerance = as_amount(tolerance, "tolerance")
    trial = make_trial(source, program, method, inputs, seed, compile_options)
    if trial.model is None:
        raise Error("a program alone has nothing to be checked against: give its source model first")
    reference = OnnxRuntime(trial, threads=1, optimize=False)
    comparisons = compare_calls(trial, reference, calls, threads)
    return CheckReport(
        comparisons, calls, tolerance, f"ONNX Runtime {reference.version}", trial.samples.note()
    )
