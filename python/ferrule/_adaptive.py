"""A model that any thread may call, and that is compiled again for inputs that a compile must know."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ferrule import _native
from ferrule._arguments import Array, DelegateSettings, Model, Options, quoted
from ferrule._native import Error
from ferrule._program import Program, compile_models, is_program, load

_KEPT_PROGRAMS = 32
# What settles axes or a rank is short, and a long constant would have the compiler run the model.
_LONGEST_SETTLED_VALUE = 64
_ASKS_FOR_AN_INPUT = re.compile(r"with --(const|shape)")


@dataclass(frozen=True)
class Port:
    name: str
    dtype: str
    """As NumPy spells it, if it is a type that Ferrule has."""
    shape: list[int | str | None] | None

    def takes(self, array: Array) -> bool:
        return array.dtype.name == self.dtype and (
            self.shape is None
            or (
                len(self.shape) == array.ndim
                and all(a == b for a, b in zip(self.shape, array.shape, strict=True) if isinstance(a, int))
            )
        )


class Fact(NamedTuple):
    """Something about an input that goes into a program."""

    name: str
    kind: Literal["rank", "shape", "value"]

    def key(self, array: Array) -> object:
        if self.kind == "value":
            return array.dtype, array.shape, array.tobytes()
        return array.shape if self.kind == "shape" else array.ndim


class SharedProgram:
    """Gives each concurrent call an instance of its own. With state there is one, and calls take turns."""

    def __init__(
        self, program: Program, pool: _native.ThreadPool, delegates: DelegateSettings | None
    ) -> None:
        self.program = program
        self._delegates = delegates
        self._pool = pool
        self._idle = [self._new_instance()]
        self._turn: AbstractContextManager[Any] = (
            threading.Lock() if self._idle[0]._read_state() else nullcontext()
        )

    def _new_instance(self) -> _native.Instance:
        instance = _native.Instance(self.program._native, 0, pool=self._pool, delegates=self._delegates)
        if instance.fallback_reason is not None:
            warnings.warn(_native.fallback_warning(instance.fallback_reason), stacklevel=2)
        return instance

    def run(self, feeds: Mapping[str, Any], out: Mapping[str, Array] | None) -> dict[str, Array]:
        with self._turn:
            try:
                instance = self._idle.pop()
            except IndexError:
                instance = self._new_instance()
            try:
                return instance.run(feeds, out)
            finally:
                self._idle.append(instance)


class Declarations(NamedTuple):
    """What a model says of itself."""

    inputs: dict[str, Port]
    defaults: dict[str, Port]
    """Inputs that may be left out."""
    outputs: dict[str, Port]
    origin: dict[str, str]
    metadata: dict[str, str]

    @classmethod
    def of_model(cls, model: Model) -> Declarations:
        read = _native.read_declarations(model)
        inputs, defaults, outputs = ({row[0]: Port(*row) for row in group} for group in read[:3])
        return cls(inputs, defaults, outputs, *read[3:])

    @classmethod
    def of_program(cls, program: Program) -> Declarations:
        method = program.summary()["methods"][0]
        inputs, outputs = (
            {port["name"]: Port(port["name"], port["dtype"], port["shape"]) for port in method[kind]}
            for kind in ("inputs", "outputs")
        )
        return cls(inputs, {}, outputs, method["origin"], method["metadata"])


class AdaptiveModel:
    def __init__(
        self, model: Model, options: Options, threads: int, delegates: DelegateSettings | None = None
    ) -> None:
        self._model = model
        self._delegates = delegates
        self._pool = _native.ThreadPool(threads)
        self._compiling = threading.Lock()
        self._programs: dict[tuple[object, ...], SharedProgram] = {}
        self.settled: tuple[Fact, ...] = ()
        self.general: SharedProgram | None = None
        """The program for any inputs, if there can be one."""

        if is_program(model):
            self.general = SharedProgram(load(model.path_or_data()), self._pool, self._delegates)
        self.inputs, self.defaults, self.outputs, self.origin, self.metadata = (
            Declarations.of_program(self.general.program) if self.general else Declarations.of_model(model)
        )
        if self.general is not None:
            return
        names = {size for port in self.inputs.values() for size in port.shape or []}
        self._options = replace(options, dims={k: v for k, v in options.dims.items() if k in names})
        self.settled = tuple(Fact(name, "rank") for name, port in self.inputs.items() if port.shape is None)
        program = self._compile((), {})
        if isinstance(program, Program):
            self.general = SharedProgram(program, self._pool, self._delegates)

    def run(self, feeds: Mapping[str, Any], out: Mapping[str, Array] | None = None) -> dict[str, Array]:
        if self.general is not None and self.defaults.keys().isdisjoint(feeds):
            return self.general.run(feeds, out)
        self._require_names(feeds)
        arrays = {name: np.asarray(value) for name, value in feeds.items()}
        overrides = tuple(Fact(name, "value") for name in self.defaults if name in feeds)
        with self._compiling:
            program = self._programs.pop(_key(self.settled + overrides, arrays), None)
            if program is None:
                program = SharedProgram(self._specialise(overrides, arrays), self._pool, self._delegates)
            facts = self.settled + overrides
            self._programs[_key(facts, arrays)] = program
            if len(self._programs) > _KEPT_PROGRAMS:
                del self._programs[next(iter(self._programs))]
        return program.run({k: v for k, v in feeds.items() if Fact(k, "value") not in facts}, out)

    @property
    def programs(self) -> list[Program]:
        """Those that it holds now."""
        with self._compiling:
            return [each.program for each in (self.general, *self._programs.values()) if each is not None]

    def _require_names(self, feeds: Mapping[str, Any]) -> None:
        known = ", ".join(map(quoted, self.inputs)) or "none"
        for name in feeds.keys() - self.inputs.keys() - self.defaults.keys():
            raise Error(f"the model has no input {quoted(str(name))}; it has: {known}")
        for name in self.inputs.keys() - feeds.keys():
            raise Error(f"input {quoted(name)} is missing; the model needs: {known}")

    def _specialise(self, overrides: tuple[Fact, ...], arrays: Mapping[str, Array]) -> Program:
        """Settles no fact that the compiler can do without.

        Facts are added until it is content. The last is then known to be needed, and the search starts again
        from there. So most attempts fail, which is quick.
        """
        while isinstance(refusal := self._compile(self.settled + overrides, arrays), Error):
            added: tuple[Fact, ...] = ()
            for fact in self._candidates(arrays):
                added += (fact,)
                program = self._compile(self.settled + overrides + added, arrays)
                if isinstance(program, Program):
                    break
            else:
                raise refusal
            self.settled += added[-1:]
            if len(added) == 1:
                return program
        return refusal

    def _candidates(self, arrays: Mapping[str, Array]) -> Iterator[Fact]:
        """Those that are the least likely to change from call to call come first."""
        shapes = [
            Fact(name, "shape")
            for name, port in self.inputs.items()
            if port.shape is None or not all(isinstance(size, int) for size in port.shape)
        ]
        short = [name for name in self.inputs if arrays[name].size <= _LONGEST_SETTLED_VALUE]
        short.sort(key=lambda name: (arrays[name].dtype.kind not in "biu", arrays[name].size))
        return (fact for fact in shapes + [Fact(name, "value") for name in short] if fact not in self.settled)

    def _compile(self, facts: Sequence[Fact], arrays: Mapping[str, Array]) -> Program | Error:
        """Returns the error if it is one that knowing more of the inputs may cure."""
        shapes: dict[str, list[int | str]] = {}
        constants = dict(self._options.constants)
        for name, kind in facts:
            array, port = arrays[name], self.inputs.get(name) or self.defaults[name]
            if not port.takes(array):
                raise Error(
                    f"input {quoted(name)} must be {port.dtype}"
                    f"{'' if port.shape is None else _native.printable(f' {port.shape}')}, "
                    f"but is {array.dtype} {list(array.shape)}"
                )
            if kind == "value":
                constants[name] = array
            if kind == "rank":
                shapes.setdefault(name, [f"{name}_{axis}" for axis in range(array.ndim)])
            elif name in self.inputs:
                shapes[name] = list(array.shape)
        try:
            options = replace(self._options, shapes=shapes, constants=constants)
            return compile_models([self._model], options, stacklevel=4)
        except Error as error:
            if _ASKS_FOR_AN_INPUT.search(str(error)):
                return error
            raise


def _key(facts: Sequence[Fact], arrays: Mapping[str, Array]) -> tuple[object, ...]:
    return tuple((fact, fact.key(arrays[fact.name])) for fact in facts)
