"""A trial of an export: the source gives its signature and its inputs, and its own runtime runs it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from typing import Any

from ferrule._arguments import Array
from ferrule._export_engines import Engine
from ferrule._native import Error
from ferrule._peer import blamed_on
from ferrule._trial import Trial

OpenTrial = Callable[[dict[str, Any]], AbstractContextManager[Trial]]
"""Takes the compile options."""


def _input_names(trial: Trial, engine: Engine) -> list[str]:
    """An export has its source's order, and its count of inputs shows whether it holds its state."""
    own = [port["name"] for port in trial.signature["inputs"]]
    with_state = [name for name in trial.source.inputs if name in {*own, *trial.state_inputs.values()}]
    for names in own, with_state:
        if len(names) == engine.input_count:
            return names
    raise Error(
        f"the export takes {engine.input_count} inputs, where the model takes {len(with_state)}\n"
        "  give the options that it was exported with, such as --state, --const or --description"
    )


class ExportInstance:
    """Stands in for an instance of the trial's program. It feeds back the state that the export lacks."""

    def __init__(self, trial: Trial, engine: Engine) -> None:
        self._trial, self._engine, self._inputs = trial, engine, _input_names(trial, engine)
        self._fed = {output: name for output, name in trial.state_inputs.items() if name in self._inputs}
        self._outputs = trial.output_names
        if self._fed:
            asked = trial.options.outputs or trial.source.outputs
            self._outputs = [name for name in asked if name in {*self._outputs, *self._fed}]
        if given := trial.samples.given_state().keys() - self._fed.values():
            raise Error(f"the export holds its state, which cannot be given: {', '.join(sorted(given))}")
        self._first_state = trial.first_state() if self._fed else {}
        self.reset()

    def reset(self) -> None:
        self._engine.reset()
        self.state = dict(self._first_state)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        feeds = {**inputs, **self.state}
        with blamed_on(f"{self._engine.title} failed to run the export"):
            results = self._engine.run({name: feeds[name] for name in self._inputs}, self._outputs)
        self.state = {name: results[output] for output, name in self._fed.items()}
        return {name: results[name] for name in self._trial.output_names}


@dataclass(frozen=True)
class _ExportTrial(Trial):
    engine: Engine | None = None

    def instance(self, threads: int) -> Any:
        assert self.engine is not None
        return ExportInstance(self, self.engine)


def as_export_trial(trial: Trial, engine: Engine) -> Trial:
    """Its instances are the export's."""
    return _ExportTrial(**{each.name: getattr(trial, each.name) for each in fields(Trial)}, engine=engine)


def _shapes_that_fit(trial: Trial, engine: Engine) -> dict[str, Any]:
    """For the inputs whose sizes the user left open, since the export has bounds that the source lacks."""
    if trial.options.dims or trial.is_streamed:
        return {}
    is_open = {port["name"]: str in map(type, port["shape"]) for port in trial.signature["inputs"]}
    shapes = {name: engine.largest_shape(i) for i, name in enumerate(_input_names(trial, engine))}
    return {name: shape for name, shape in shapes.items() if shape is not None and is_open.get(name)}


@contextlib.contextmanager
def open_for_export(
    opener: OpenTrial, engine: Engine, options: dict[str, Any], has_inputs: bool
) -> Iterator[Trial]:
    """With no `state`, what looks like state is fed back. `backend` and `precision` are the export's own."""
    options = options | {"backend": "cpu", "precision": "fp32"}
    with contextlib.ExitStack() as stack:
        trial = stack.enter_context(opener(options))
        if not trial.options.state and (suggested := trial.signature["suggested_state"]):
            with contextlib.suppress(Error):
                trial = stack.enter_context(opener(options | {"state": suggested}))
                options |= {"state": suggested}
        if not has_inputs and (shapes := _shapes_that_fit(trial, engine)):
            trial = stack.enter_context(opener(options | {"shapes": trial.options.shapes | shapes}))
        yield trial
