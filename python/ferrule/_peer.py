"""Another engine, set up to run the source model as Ferrule runs the program."""

from __future__ import annotations

import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ferrule._arguments import Array, Model, quoted
from ferrule._native import Error, printable
from ferrule._pooling import pooled
from ferrule._source_method import Format
from ferrule._trial import Trial


def import_engine(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        raise Error(f"{package} is not installed for {sys.executable}: pip install {package}") from error


@contextmanager
def blamed_on(action: str) -> Iterator[None]:
    """The engines' exceptions have no common base."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise Error(f"{action}: {printable(' '.join(str(error).split()))}") from error


@dataclass(frozen=True)
class PeerInput:
    dtype: str
    shape: Sequence[object]
    is_required: bool = True


class Peer(ABC):
    """Holds its own state, and feeds it back from call to call."""

    name: ClassVar[str]
    title: ClassVar[str]
    formats: ClassVar[tuple[Format, ...]]
    version: str
    caveat = ""
    """What a reader of its results should know of how it runs the model."""

    def __init__(self, trial: Trial, threads: int, *, optimize: bool = True) -> None:
        self.require_readable(trial)
        assert trial.model is not None
        self._trial = trial
        self._state_inputs = trial.state_inputs
        self._pooling = trial.signature["pooling"]
        self._outputs = list(dict.fromkeys([*trial.source_outputs, *self._state_inputs]))
        self._result_names = list(dict.fromkeys([*trial.output_names, *self._state_inputs]))
        with blamed_on(f"{self.name} cannot load the model"):
            inputs = self._load(trial.model, threads, optimize)
        self._first_feeds = trial.first_state() | _constants(trial, inputs)
        fed = {*self._first_feeds, *(port["name"] for port in trial.signature["inputs"])}
        if missing := [name for name, port in inputs.items() if port.is_required and name not in fed]:
            raise Error(
                f"the model has inputs that the program lacks: {', '.join(map(quoted, missing))}\n"
                "  if they were compiled as constants, give their values again with --const or constants="
            )
        self.reset()

    @classmethod
    def require_readable(cls, trial: Trial) -> None:
        if trial.model is None:
            raise Error(f"{cls.name} cannot read a .fer program: give the model that it was compiled from")
        if trial.source.format not in cls.formats:
            raise Error(f"{cls.name} cannot read {trial.source.format.value}")

    def reset(self) -> None:
        self._feeds = dict(self._first_feeds)

    @property
    def state(self) -> dict[str, Array]:
        return {name: self._as_array(self._feeds[name]) for name in self._state_inputs.values()}

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        with blamed_on(f"{self.name} failed to run the model"):
            self.feed(inputs)
            return dict(zip(self._result_names, map(self._as_array, self.step()), strict=True))

    def feed(self, inputs: Mapping[str, Array]) -> None:
        self._feeds.update(inputs)

    def step(self) -> Sequence[Any]:
        """One call on the inputs last fed, with no more Python around it than a user would need."""
        results = self._infer()
        if self._pooling is not None:
            results = [pooled(self._pooling, self._as_array(results[0]), self._feeds), *results[1:]]
        for output, name in self._state_inputs.items():
            self._feeds[name] = results[self._outputs.index(output)]
        return results

    @abstractmethod
    def _load(self, model: Model, threads: int, optimize: bool) -> dict[str, PeerInput]:
        """Loads the model, and returns its inputs."""

    @abstractmethod
    def _infer(self) -> Sequence[Any]:
        """One value for each of `_outputs`, in the engine's own form."""

    def _as_array(self, value: Any) -> Array:
        return np.asarray(value)


def _constants(trial: Trial, inputs: dict[str, PeerInput]) -> dict[str, Array]:
    """The values that the compiler makes of the constants: of the input's type, and filling its shape."""
    feeds = {}
    for name in trial.options.constants.keys() & inputs.keys():
        value = trial.options.constants[name].astype(inputs[name].dtype)
        shape = trial.options.shapes.get(name, inputs[name].shape)
        sizes = [size for size in shape if isinstance(size, int)]
        if len(sizes) == len(shape) and value.size in (1, np.prod(sizes)):
            value = np.resize(value, sizes)
        feeds[name] = value
    return feeds
