"""Compares a program with another engine running its source."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from ferrule._arguments import (
    Path,
    Sources,
    as_amount,
    as_delegate_settings,
    as_int,
    as_options,
    as_path,
    is_same_file,
    quoted,
)
from ferrule._comparison import Comparison, compare_calls
from ferrule._diagnosis import Diagnosis, diagnose
from ferrule._export_engines import is_export, open_engine
from ferrule._export_trial import as_export_trial, open_for_export
from ferrule._native import Error, fallback_warning, printable, table_text
from ferrule._peers import open_reference
from ferrule._program import Program
from ferrule._record import write_record
from ferrule._streamed import Stream
from ferrule._trial import TOLERANCES, Inputs, Trial, open_trial

# Under this many tolerances, not even the first digit of a value is checked.
_NEAR_ZERO_TOLERANCES = 10
# Their tolerances are so wide that any small values would pass, and a cosine does not depend on scale.
_LEAST_COSINES = {"bf16": 0.99, "int8": 0.99}


@dataclass(frozen=True, repr=False)
class CheckReport:
    """The result of `check`. It is true if the program passed, and prints as `ferrule check` does."""

    comparisons: list[Comparison]
    calls: int
    tolerance: float
    reference: str
    note: str
    """Whether a local worker was started, which sizes were picked, and which inputs got noise."""
    backends: list[str]
    """Those that ran."""
    fallback_reason: str | None
    """If the program's backends could not start, so that only its fallback was checked: why."""
    diagnosis: Diagnosis | None = None
    """Where the difference begins, and why, if the program failed."""
    engine: str | None = None
    """For an export: the runtime that it is for."""
    not_run: str | None = None
    """For an export that this machine cannot run: why. It is then sound, but nothing was compared."""
    precision: str = "fp32"
    least_cosine: float | None = None
    """What `cosine` must reach, if it is judged."""

    @property
    def ok(self) -> bool:
        return all(map(self._holds, self.comparisons))

    def _holds(self, comparison: Comparison) -> bool:
        is_turned = (
            self.least_cosine and comparison.cosine is not None and comparison.cosine < self.least_cosine
        )
        return comparison.error <= self.tolerance and not is_turned

    @property
    def error(self) -> float:
        return max((each.error for each in self.comparisons), default=0.0)

    @property
    def cosine(self) -> float | None:
        """The least between any float output or state and the reference's."""
        return min((each.cosine for each in self.comparisons if each.cosine is not None), default=None)

    @property
    def warnings(self) -> list[str]:
        fallback = [] if self.fallback_reason is None else [fallback_warning(self.fallback_reason)]
        return fallback + [
            f"the reference's {'state' if each.is_state else 'output'} {quoted(each.name)} is so near zero "
            f"(its largest finite value is {each.magnitude:.1e}) that almost any answer would pass: "
            "give real input, with --input or inputs="
            for each in self.comparisons
            if each.magnitude is not None
            and (self.least_cosine is None or each.cosine is None)
            and each.magnitude < _NEAR_ZERO_TOLERANCES * self.tolerance
            and each.error <= self.tolerance
        ]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.not_run is not None:
            return f"NOT RUN: {self.not_run}"
        rows = [["", "name", "error", "", "worst element"]]
        for each in self.comparisons:
            verdict = "ok" if self._holds(each) else "FAILED"
            kind = "state" if each.is_state else "output"
            rows.append([kind, each.name, f"{each.error:.1e}", verdict, f"call {each.call}, {each.worst}"])
        verdict = "passed" if self.ok else "FAILED"
        relation = "within" if self.error <= self.tolerance else "past"
        if self.fallback_reason is not None:
            verdict += " on the CPU's fallback, and its backends were NOT CHECKED"
        elif self.engine is not None:
            verdict += f" in {self.engine}"
        elif self.backends != ["cpu"]:
            verdict += f" on {printable(', '.join(self.backends))}"
        conclusion = (
            f"{verdict}: over {self.calls} call{'s' * (self.calls != 1)} against {self.reference}, "
            f"the largest error is {self.error:.1e}, {relation} the tolerance of {self.tolerance:g}"
        )
        lines = [*(f"warning: {text}" for text in self.warnings), conclusion]
        if self.precision != "fp32" and self.cosine is not None:
            bound = "" if self.least_cosine is None else f", which must reach {self.least_cosine:g}"
            lines.append(
                f"the cost of {self.precision}: that error, and a cosine of {self.cosine:.6f}{bound}"
            )
        if self.diagnosis is not None:
            lines.append(str(self.diagnosis))
        return table_text(rows, "<<><<") + "\n".join(lines)


def check(
    source: Sources,
    program: Program | Path | bytes | None = None,
    *,
    against: str | None = None,
    inputs: Inputs = None,
    calls: int = 8,
    tolerance: float | None = None,
    method: int | str | None = None,
    threads: int = 1,
    seed: int = 0,
    record: Path | None = None,
    remote: str | None = None,
    token: str | None = None,
    timeout: float | None = None,
    device: int | str | None = None,
    **compile_options: Any,
) -> CheckReport:
    """Compares consecutive calls with those of the engine that the source was made for.

    A streamed program's blocks are joined, and compared with the source model's result on the whole signal.

    Args:
        source: The model, as `compile` takes it.
        program: What it was compiled to. By default it is compiled now, with `compile_options`. Or the
            path of an export, which its own runtime then runs.
        against: The reference. By default "onnxruntime", with its graph optimisations off, for ONNX;
            "executorch" for a .pte file; and else "torch", in eager mode.
        inputs: Arrays for some inputs, or for state to start from. The other inputs get seeded noise.
        tolerance: The most that `max|got - ref| / (1 + max|ref|)` may be, for each float output and state.
            By default it is 1e-4 in fp32, 1e-2 in fp16, 0.1 in bf16 and 0.2 in int8; and in the last
            two, each must also keep a cosine of 0.99 with the reference.
        record: If the check passes, saves its inputs and expected outputs there, for `ferrule run --expect`.
        remote: With `token`, `timeout` and `device`, as in `Program.instance`. Given no address, a program
            that needs a worker gets a local one.
    """
    calls = as_int(calls, "calls", least=1)
    tolerance = None if tolerance is None else as_amount(tolerance, "tolerance")
    record_path = None if record is None else as_path(record, "record")
    delegates = as_delegate_settings(remote=remote, token=token, timeout=timeout, device=device)

    def opener(options: dict[str, Any], compiled: object = None) -> AbstractContextManager[Trial]:
        return open_trial(source, compiled, method, inputs, seed, options, delegates, threads)

    given = [*(source if isinstance(source, list | tuple) else [source]), program]
    paths = [each for each in given if isinstance(each, str | os.PathLike)]
    if record_path and any(is_same_file(path, record_path) for path in paths):
        raise Error("the record is the model itself, and would replace it")

    if not isinstance(program, str | os.PathLike) or not is_export(program):
        with opener(compile_options, program) as trial:
            report = _check_trial(trial, against, calls, threads, tolerance, record_path)
            return report if report.ok else _diagnosed(report, trial, against, threads)

    if record is not None:
        raise Error("a record is for a .fer file to repeat, so it cannot be made in checking an export")
    engine = open_engine(program, as_int(threads, "threads", least=1))
    if tolerance is None:
        is_halved = as_options(**compile_options).precision == "fp16"
        tolerance = TOLERANCES["fp16"] if is_halved else engine.tolerance
    if engine.obstacle is not None:
        return CheckReport(
            [], 0, tolerance or 0, "", "", [], None, engine=engine.title, not_run=engine.obstacle
        )
    with open_for_export(opener, engine, compile_options, bool(inputs)) as trial:
        report = _check_trial(as_export_trial(trial, engine), against, calls, threads, tolerance)
    return replace(report, backends=[], engine=engine.title)


def _check_trial(
    trial: Trial,
    against: object,
    calls: int,
    threads: int,
    tolerance: float | None,
    record: bytes | None = None,
) -> CheckReport:
    if trial.model is None:
        raise Error("a program alone has nothing to be checked against: give its source model first")
    reference = open_reference(trial, against)
    notes = [trial.note]
    if trial.is_streamed:
        found = Stream(trial).compare(reference, calls, threads)
        comparisons, calls = found.comparisons, found.calls
        notes.append(found.remark)
    else:
        comparisons = compare_calls(trial, reference, calls, threads)
    report = CheckReport(
        comparisons,
        calls,
        tolerance=trial.tolerance if tolerance is None else tolerance,
        reference=f"{reference.title} {reference.version}{reference.caveat}",
        note="; ".join(filter(None, notes)),
        backends=trial.backends,
        fallback_reason=next(iter(trial.fallback_reasons), None),
        precision=trial.precision,
        least_cosine=_LEAST_COSINES.get(trial.precision) if tolerance is None else None,
    )
    if record is not None and report.ok:
        write_record(record, trial, reference, calls, threads, report.tolerance, report.least_cosine)
    return report


def _diagnosed(report: CheckReport, trial: Trial, against: object, threads: int) -> CheckReport:
    if trial.is_streamed:
        remark = "check the model without --stream, to see whether a node differs on a whole signal too"
        return replace(report, diagnosis=Diagnosis(remark=remark))
    # Where only the cosine failed, the search follows the error that there is.
    tolerance = report.tolerance if report.error > report.tolerance else report.error / 2
    return replace(report, diagnosis=diagnose(trial, report.calls, threads, tolerance, against))
