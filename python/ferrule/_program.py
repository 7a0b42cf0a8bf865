"""Programs, their instances, and the two ways to get a program."""

from __future__ import annotations

import json
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from ferrule import _native
from ferrule._arguments import (
    Array,
    Limits,
    Model,
    Options,
    Path,
    Sources,
    as_delegate_settings,
    as_int,
    as_limits,
    as_models,
    as_options,
    as_path,
    quoted,
)
from ferrule._native import Error
from ferrule.custom import Pass


class CompileWarning(UserWarning):
    """The model compiled, but perhaps not as its user meant."""


class State(dict[str, Array]):
    """A copy of an instance's state. Assigning to one of its keys also changes the instance."""

    def __init__(self, instance: _native.Instance) -> None:
        super().__init__(instance._read_state())
        self._instance = instance

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def update(self, *args: Any, **kwargs: Any) -> None:
        values = dict(*args, **kwargs)
        self._instance._write_state(values)
        written = self._instance._read_state()
        super().update({name: written[name] for name in values})

    def _refuse_removal(self, *args: Any) -> NoReturn:
        raise Error("state cannot be removed: assign to it, or call reset()")

    __delitem__ = pop = popitem = clear = _refuse_removal

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Instance(_native.Instance):
    """One method of a program, with its own state and working memory, for one thread at a time."""

    @property
    def state(self) -> dict[str, Array]:
        """A copy of the state, by input name. Assign to it whole or by key; names left out are kept."""
        return State(self)

    @state.setter
    def state(self, values: Mapping[str, Any]) -> None:
        self._write_state(values)

    def restore_state(self, saved: bytes | bytearray | memoryview) -> None:
        """Takes what `save_state` gave in an instance of this method and program, and nothing else."""
        if not isinstance(saved, bytes | bytearray | memoryview):
            raise Error(f"a saved state must be bytes, but is of type {type(saved).__name__}")
        self._restore_state(bytes(saved))


class Program:
    """A compiled model. It never changes, so threads can share it. Get one from `compile` or `load`."""

    def __init__(self, native: _native.Program, limits: str = "") -> None:
        if not isinstance(native, _native.Program):
            raise Error("get a Program from ferrule.compile or ferrule.load")
        self._native = native
        self._limits = limits

    @property
    def methods(self) -> list[str]:
        return self._native.methods()

    @property
    def metadata(self) -> dict[str, str]:
        """The keys and values that the author of the first method's model attached. `summary` has all."""
        return self._native.metadata(0)

    @property
    def isa(self) -> str:
        """The instruction set that its kernels use."""
        return self._native.isa()

    def instance(
        self,
        method: int | str = 0,
        threads: int = 1,
        remote: str | None = None,
        *,
        token: str | None = None,
        timeout: float | None = None,
        device: int | str | None = None,
        keep_denormals: bool = False,
    ) -> Instance:
        """Makes an instance of a method.

        Args:
            method: Its index or name.
            threads: Counts the calling thread.
            remote: A worker's address, for the remote backend. By default FERRULE_REMOTE.
            token: The worker's token. By default FERRULE_TOKEN.
            timeout: How many seconds a worker or a device may take to answer.
            device: A GPU's number, or part of its name. By default FERRULE_DEVICE, else the best.
            keep_denormals: Without it, denormal numbers count as zero in a call.
        """
        return Instance(
            self._native,
            self._method_index(method),
            as_int(threads, "threads", least=1),
            keep_denormals=bool(keep_denormals),
            delegates=as_delegate_settings(remote=remote, token=token, timeout=timeout, device=device),
        )

    def save(self, path: Path) -> None:
        """Writes a .fer file. If that fails, a file that was there stays whole."""
        self._native.save(as_path(path, "path"))

    def summary(self) -> dict[str, Any]:
        """What `ferrule inspect --json` prints."""
        summary: dict[str, Any] = json.loads(self._native.summary_json())
        return summary

    def dot(self) -> str:
        """What `ferrule inspect --dot` prints: the steps, for Graphviz to draw."""
        return self._native.dot()

    def _method_index(self, method: int | str) -> int:
        names = self.methods
        if method in names:
            return names.index(method)
        is_index = (
            method.isdecimal() and len(method) < 20
            if isinstance(method, str)
            else as_int(method, "method") >= 0
        )
        if is_index and int(method) < len(names):
            return int(method)
        wanted = quoted(method) if isinstance(method, str) else method
        raise Error(f"the program has no method {wanted}; it has: {', '.join(map(quoted, names))}")

    def __bytes__(self) -> bytes:
        return self._native.to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (bytes(self), self._limits)

    def __repr__(self) -> str:
        return f"<ferrule.Program with methods {self.methods}>"


def _unpickle(data: bytes, limits: str) -> Program:
    """Pickles name this function. A process that only passes a program on need not have its backends."""
    return Program(_native.load_bytes(data, False, True, limits), limits)


def is_program(model: Model) -> bool:
    if model.path is None:
        return _native.is_program(model.data)
    if model.path.endswith(b".fer"):
        return True
    if not os.path.isfile(model.path) or not os.access(model.path, os.R_OK):
        return False
    with open(model.path, "rb") as file:
        return _native.is_program(file.read(64))


def compile_models(models: list[Model], options: Options, stacklevel: int) -> Program:
    # The extension looks at the descriptor itself, but a notebook or a script may have redirected sys.stderr.
    show_progress = sys.stderr is not None and sys.stderr is sys.__stderr__
    native, messages = _native.compile(models, options, show_progress)
    for message in messages:
        warnings.warn(message, CompileWarning, stacklevel=stacklevel + 1)
    return Program(native, options.limits)


def compile(
    source: Sources,
    *,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    description: Path | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, tuple[int, int]] | None = None,
    constants: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    state: Mapping[str, str] | None = None,
    stream: Mapping[str, int] | None = None,
    sample_rate: int | None = None,
    backend: str | Sequence[str] | None = None,
    place: Mapping[str, str] | None = None,
    fallback: bool | None = None,
    precision: str | None = None,
    mask: str | None = None,
    pack: bool | None = None,
    pool: str | None = None,
    normalize: bool | None = None,
    optimize: bool | None = None,
    weights: Path | Sequence[Path] | None = None,
    passes: Sequence[Pass | Callable[..., Any]] | None = None,
    limits: Limits | None = None,
) -> Program:
    """Compiles a model.

    Args:
        source: A path, bytes, an `onnx.ModelProto`, a `torch.export.ExportedProgram` or a `torch.nn.Module`.
            A list gives one method each, and a dict names them.
        example_inputs: For a module: a tuple of its arguments, or a dict of its keywords.
        dynamic_shapes: For a module, as in `torch.export.export`. By default, the axes that `shapes` names.
        description: A JSON file that holds the keywords below. Those given here win, entry by entry.
        shapes: Fixes inputs' shapes. An entry may be a dimension's name.
        dims: Bounds named dimensions, both ends included.
        constants: Turns inputs into constants.
        outputs: Keeps these values, inner ones too, and drops the rest.
        state: Maps an output to the input that it feeds. Both leave the signature and stay in the instance.
        stream: Maps an input to its time axis. The model then takes only new samples, and keeps its history.
        sample_rate: In hertz. It is kept in the program, and checked against audio files.
        backend: A backend, or several in order of preference. By default "cpu".
        place: Maps a pattern, for source nodes' names or operators, to their backend. The last match decides.
        fallback: Also stores the CPU's form, for when a backend cannot start.
        precision: By default "fp32". "fp16" halves the file, and "bf16" and "int8" are faster on the CPU.
        mask: The input [batch, length] that marks padding. By default the one with "mask" in its name.
        pack: False leaves out the packed form, which only `PackRunner` uses.
        pool: "mean" or "cls". An encoder then gives one vector for each sequence, as "sentence_embedding".
        normalize: Scales that vector to length 1.
        optimize: False leaves out every optional rewrite, to help find a fault.
        weights: The .ptd files that hold a .pte file's weights. By default, those in its folder.
        passes: Rewrites of your own: see `ferrule.custom`.
        limits: What the model may ask for, here and when it runs, as {"memory_bytes": "2GB", "nodes": None}.
    """
    options = as_options(
        example_inputs=example_inputs,
        dynamic_shapes=dynamic_shapes,
        description=description,
        shapes=shapes,
        dims=dims,
        constants=constants,
        outputs=outputs,
        state=state,
        stream=stream,
        sample_rate=sample_rate,
        backend=backend,
        place=place,
        fallback=fallback,
        precision=precision,
        mask=mask,
        pack=pack,
        pool=pool,
        normalize=normalize,
        optimize=optimize,
        weights=weights,
        passes=passes,
        limits=limits,
    )
    return compile_models(as_models(source, options), options, stacklevel=2)


def load(
    source: Path | bytes | bytearray | memoryview,
    *,
    check_weights: bool = False,
    limits: Limits | None = None,
) -> Program:
    """Loads a .fer file, or its bytes. Weights over 16 MB are checksummed only with `check_weights`.

    It fails if the program needs a backend that this machine lacks, and holds no fallback. `limits` are as in
    `compile`.
    """
    spelled = as_limits(limits)
    if isinstance(source, bytes | bytearray | memoryview):
        return Program(_native.load_bytes(bytes(source), bool(check_weights), False, spelled), spelled)
    return Program(_native.load_file(as_path(source, "a program"), bool(check_weights), spelled), spelled)
