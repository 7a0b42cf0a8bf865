"""What `check` and `bench` both start from: a program, the model that it came from, and inputs for both."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ferrule import _native
from ferrule._arguments import Array, DelegateSettings, Model, Options, as_int, as_models, as_name, as_options
from ferrule._local_worker import local_worker, remote_depth
from ferrule._native import Error
from ferrule._program import CompileWarning, Instance, Program, compile_models, is_program, load
from ferrule._source_method import SourceMethod, one_for_each_method, source_method

Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any] | None

TOLERANCE = 1e-4
TOLERANCES = {"fp32": TOLERANCE, "fp16": 1e-2, "bf16": 1e-1, "int8": 2e-1}


class NamedInputs(list[tuple[str, Any]]):
    """Inputs as the command gives them, where one with an empty name is for the first that has none."""


@dataclass(frozen=True)
class Trial:
    program: Program
    method: int
    signature: dict[str, Any]
    samples: _native.Samples
    model: Model | None
    options: Options
    delegates: DelegateSettings
    has_local_worker: bool
    fallback_reasons: list[str] = field(default_factory=list)
    """One for each of its instances that ran the fallback."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self.program.summary()

    @cached_property
    def placement(self) -> dict[str, list[dict[str, str]]]:
        """The source nodes of each backend that was asked for, or nothing if only the CPU was."""
        return {
            backend: [node for node in nodes if node["method"] == self.signature["name"]]
            for backend, nodes in self.summary["placement"].items()
        }

    @property
    def backends(self) -> list[str]:
        """Those on which its instances have run."""
        used = [backend for backend, nodes in self.placement.items() if nodes]
        return used if used and not self.fallback_reasons else ["cpu"]

    @property
    def precision(self) -> str:
        return str(self.summary["precision"])

    @property
    def tolerance(self) -> float:
        """One step of a 16-bit output is already past the usual one."""
        is_narrow = any(port["dtype"] in ("float16", "bfloat16") for port in self.signature["outputs"])
        return max(TOLERANCES[self.precision], TOLERANCES["fp16"] if is_narrow else 0)

    @cached_property
    def source(self) -> SourceMethod:
        assert self.model is not None
        return source_method(self.model, self.options)

    @property
    def note(self) -> str:
        return "; ".join(
            filter(None, [_native.local_worker_note if self.has_local_worker else "", self.samples.note()])
        )

    @property
    def output_names(self) -> list[str]:
        return [port["name"] for port in self.signature["outputs"]]

    @property
    def source_outputs(self) -> list[str]:
        """The source model's name for each output, or for the value that is pooled to give it."""
        pooling = self.signature["pooling"]
        return self.output_names if pooling is None else [pooling["output"]]

    @property
    def source_states(self) -> list[dict[str, Any]]:
        """The states that the source model has too: all but histories and the key of random draws."""
        return [port for port in self.signature["state"] if port["source_output"]]

    @property
    def draws_at_random(self) -> bool:
        return any(not port["source_output"] and not port["is_history"] for port in self.signature["state"])

    @property
    def is_streamed(self) -> bool:
        return any(port.get("stream") for port in self.signature["inputs"])

    @property
    def state_inputs(self) -> dict[str, str]:
        """The source model's inputs that are state, by the output that feeds each."""
        held = [] if self.model is None else self.source.states
        return {
            port["source_output"]: port["name"] for port in self.source_states if port["name"] not in held
        }

    def instance(self, threads: int) -> Instance:
        instance = self._fresh_instance(threads)
        instance.state = self.samples.given_state()
        return instance

    def _fresh_instance(self, threads: int) -> Instance:
        threads = as_int(threads, "threads", least=1)
        instance = Instance(self.program._native, self.method, threads, delegates=self.delegates)
        if instance.fallback_reason is not None:
            self.fallback_reasons.append(instance.fallback_reason)
        return instance

    def first_state(self) -> dict[str, Array]:
        """Where another engine's state starts: as given, else zeros that fit the inputs."""
        inputs = self.samples.inputs(0)
        sizes: dict[int | str, int] = {}
        for port in self.signature["inputs"]:
            sizes.update(zip(port["shape"], inputs[port["name"]].shape, strict=False))
        fresh = self._fresh_instance(1).state
        state = {}
        for port in self.source_states:
            if port["source_output"] not in self.state_inputs:
                continue
            own = fresh[port["name"]]
            shape = [sizes.get(label, size) for label, size in zip(port["shape"], own.shape, strict=True)]
            state[port["name"]] = np.zeros(shape, own.dtype)
        given = self.samples.given_state()
        return {name: given.get(name, zeros) for name, zeros in state.items()}


def _named(inputs: Inputs) -> list[tuple[str, Any]]:
    if inputs is None or isinstance(inputs, NamedInputs):
        return list(inputs or [])
    if isinstance(inputs, Mapping):
        return [(as_name(name, "an input's name"), value) for name, value in inputs.items()]
    if isinstance(inputs, list | tuple):
        return [("", value) for value in inputs]
    raise Error(f"inputs must be a dict by name or a list in order, but is of type {type(inputs).__name__}")


def _noise_shapes(
    program: Program, method: int, options: Options, given: dict[str, Any], has_source: bool
) -> dict[str, list[int]]:
    """A compiled program cannot take options, but it is no fault to repeat those that it was made with."""
    unmet, unverifiable, shapes = _native.fit_options(options, program._native, method)
    # Another engine needs the constants' values, and the comparison shows whether they are the program's.
    unverifiable = [name for name in unverifiable if not (has_source and name == "constants")]
    # A keyword asks for a change, where a description may only be saying how the program was made.
    if names := unmet or [name for name in unverifiable if given.get(name) is not None]:
        raise Error(f"the program is already compiled, so these options cannot apply: {', '.join(names)}")
    if unverifiable:
        message = (
            f"the program is already compiled, so it keeps its own settings for: {', '.join(unverifiable)}"
        )
        warnings.warn(message, CompileWarning, stacklevel=5)
    return shapes


def _default_method(program: Program, models: list[Model]) -> int | str:
    if len(models) == 1 and models[0].path is not None:
        stem = models[0].entry or os.path.splitext(os.path.basename(os.fsdecode(models[0].path)))[0]
        if stem in program.methods:
            return stem
    return 0


@contextmanager
def _with_workers(
    program: Program, method: int, delegates: DelegateSettings, threads: int
) -> Iterator[DelegateSettings]:
    depth = 0 if delegates.remote or os.environ.get("FERRULE_REMOTE") else remote_depth(program, method)
    if depth == 0:
        yield delegates
        return
    with local_worker(
        depth, threads=as_int(threads, "threads", least=1), device=delegates.device or None
    ) as address:
        yield replace(delegates, remote=address)


@contextmanager
def open_trial(
    source: object,
    program: Any,
    method: int | str | None,
    inputs: Inputs,
    seed: int,
    compile_options: dict[str, Any],
    delegates: DelegateSettings,
    threads: int,
) -> Iterator[Trial]:
    """`source` is compiled unless there is a `program`, or it is one. Local workers end with the trial."""
    options = as_options(**compile_options)
    models = [] if isinstance(source, Program) else as_models(source, options)
    if program is None and not models:
        program = source
    elif program is None and len(models) == 1 and is_program(models[0]):
        program = models.pop().path_or_data()

    is_compiled = program is not None
    if not is_compiled:
        program = compile_models(models, options, stacklevel=4)
    elif not isinstance(program, Program):
        program = load(program, check_weights=True, limits=compile_options.get("limits"))
    models = one_for_each_method(models, options)
    if len(models) > 1 and len(models) != len(program.methods):
        raise Error(f"{len(models)} models were given for a program of {len(program.methods)} methods")

    index = program._method_index(_default_method(program, models) if method is None else method)
    signature = program.summary()["methods"][index]
    shapes = _noise_shapes(program, index, options, compile_options, bool(models)) if is_compiled else {}
    model = replace(models[index if len(models) > 1 else 0], method=signature["name"]) if models else None
    given, seed = _named(inputs), as_int(seed, "seed")
    with _with_workers(program, index, delegates, threads) as settings:
        samples = _native.make_samples(program._native, index, given, shapes, seed, settings)
        yield Trial(program, index, signature, samples, model, options, settings, settings != delegates)
