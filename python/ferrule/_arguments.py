"""Checks what users pass, and puts it in the one form that the extension takes."""

from __future__ import annotations

import importlib
import json
import math
import operator
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ferrule._native import AtenProgram, Error, printable, read_keywords
from ferrule.custom import Pass


class ModelProto(Protocol):
    """What Ferrule needs of an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


class GraphSource(Protocol):
    """A `ProgramBuilder`, or a program that it gave."""

    def _native_graph(self) -> AtenProgram: ...


class TorchModel(Protocol):
    """A `torch.nn.Module` or a `torch.export.ExportedProgram`."""

    def named_parameters(self) -> Any: ...


Array: TypeAlias = NDArray[Any]
Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Path | bytes | bytearray | memoryview | ModelProto | GraphSource | TorchModel
Sources: TypeAlias = Source | Sequence[Source] | Mapping[str, Source]

Limits: TypeAlias = Mapping[str, int | str | None]

_T = TypeVar("_T")
_INT64_MAX = 2**63 - 1


@dataclass(frozen=True)
class TorchSource:
    """The ExportedProgram, with no operator decomposed, and the module if that is what the user gave."""

    program: Any
    module: Any = None


@dataclass(frozen=True)
class Model:
    """A file, a graph or else bytes, and the name for its method if the user gave one."""

    path: bytes | None
    data: bytes = b""
    method: str = ""
    graph: AtenProgram | None = None
    torch_source: TorchSource | None = None
    entry: str = ""
    """One of a file's methods or models, in place of all."""

    def path_or_data(self) -> str | bytes:
        return self.data if self.path is None else os.fsdecode(self.path)


@dataclass(frozen=True)
class Options:
    shapes: dict[str, list[int | str]]
    dims: dict[str, tuple[int, int]]
    constants: dict[str, Array]
    outputs: list[str]
    state: dict[str, str]
    stream: dict[str, int]
    sample_rate: int
    backends: list[str]
    place: dict[str, str]
    fallback: bool
    precision: str
    mask: str
    pack: bool
    pool: str
    normalize: bool
    optimize: bool
    weights: list[bytes]
    rewrite_limit: int | None = None
    example_inputs: Any = None
    dynamic_shapes: Any = None
    passes: tuple[Pass, ...] = ()
    limits: str = ""


def quoted(name: str) -> str:
    return f'"{printable(name)}"'


def _refusal(what: str, expected: str, value: object) -> Error:
    is_brief = value is None or isinstance(value, int | float | str | tuple)
    shown = repr(value)[:80] if is_brief else f"of type {type(value).__name__}"
    return Error(f"{what} must be {expected}, but is {printable(shown)}")


def as_int(value: Any, what: str, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise _refusal(what, "an integer", value) from None
    if not least <= number <= _INT64_MAX:
        raise _refusal(what, f"at least {least}" if number < least else "less than 2**63", number)
    return number


def as_amount(value: object, what: str) -> float:
    if not isinstance(value, int | float | np.floating) or not 0 <= value < float("inf"):
        raise _refusal(what, "a number that is not negative", value)
    return float(value)


def as_name(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise _refusal(what, "a string", value)
    return value


def as_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise Error("NumPy has no bfloat16 of its own: pip install ml_dtypes") from None
    return np.dtype(name)


def as_path(value: object, what: str) -> bytes:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or b"\0" in os.fsencode(value):
        raise _refusal(what, "a path", value)
    return os.fsencode(value)


def is_same_file(path: Path | bytes, other: Path | bytes) -> bool:
    return os.path.exists(path) and os.path.exists(other) and os.path.samefile(path, other)


def as_names(value: object, what: str) -> list[str]:
    if value is None:
        return []
    names = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [as_name(name, f"a name in {what}") for name in names]


def _as_dict(value: object, what: str, convert: Callable[[Any, str], _T]) -> dict[str, _T]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise _refusal(what, "a dict", value)
    return {as_name(k, f"a key of {what}"): convert(v, f"{what}[{quoted(k)}]") for k, v in value.items()}


def _as_shape(value: object, what: str) -> list[int | str]:
    if not isinstance(value, Iterable) or isinstance(value, str | bytes):
        raise _refusal(what, "a tuple of sizes and names", value)
    return [size if isinstance(size, str) else as_int(size, f"a size in {what}") for size in value]


def _as_bounds(value: object, what: str) -> tuple[int, int]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise _refusal(what, "a pair (min, max)", value)
    return as_int(value[0], f"the min of {what}"), as_int(value[1], f"the max of {what}")


def _as_axis(value: object, what: str) -> int:
    return as_int(value, what, least=-_INT64_MAX)


def _as_sample_rate(value: object) -> int:
    rate = as_int(value, "sample_rate", least=1)
    if rate >= 2**31:
        raise _refusal("sample_rate", "less than 2**31", rate)
    return rate


def _as_constant(value: object, what: str) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError):
        raise _refusal(what, "a number or an array", value) from None


def _as_passes(value: object) -> tuple[Pass, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(p, Pass) or callable(p) for p in value):
        raise _refusal("passes", "a list of functions or of ferrule.custom.Pass", value)
    return tuple(
        p if isinstance(p, Pass) else Pass(getattr(p, "__name__", type(p).__name__), p) for p in value
    )


def as_limits(value: object) -> str:
    """As FERRULE_LIMITS spells them. The extension knows their names."""

    def spell(amount: object, what: str) -> str:
        if amount is None:
            return "none"
        return amount if isinstance(amount, str) else str(as_int(amount, what, least=1))

    return ",".join(f"{name}={amount}" for name, amount in _as_dict(value, "limits", spell).items())


class Description(dict[str, Any]):
    """The keywords of a description that has been read."""


def _read_description(path: object) -> Description:
    encoded, constants = read_keywords(as_path(path, "description"))
    return Description(json.loads(encoded), constants=constants)


def _with_description(description: object, given: dict[str, object]) -> dict[str, object]:
    """The description's keywords, with those that are given in their place, entry by entry."""
    read = description if isinstance(description, Description) else _read_description(description)
    keywords = {keyword: value for keyword, value in read.items() if value is not None}
    for keyword, value in given.items():
        described = keywords.get(keyword)
        if not isinstance(described, dict) or not isinstance(value, Mapping):
            keywords[keyword] = value
            continue
        # An input is fed by one output.
        taken = [name for name in value.values() if isinstance(name, str)] if keyword == "state" else []
        kept = {k: v for k, v in described.items() if k not in value and not (taken and v in taken)}
        keywords[keyword] = kept | dict(value)
    return keywords


def as_options(*, description: object = None, **keywords: object) -> Options:
    """A keyword that is None is one that was not given."""
    given = {keyword: value for keyword, value in keywords.items() if value is not None}
    return _checked_options(**(given if description is None else _with_description(description, given)))


def _checked_options(
    *,
    shapes: object = None,
    dims: object = None,
    constants: object = None,
    outputs: object = None,
    state: object = None,
    stream: object = None,
    sample_rate: object = None,
    backend: object = None,
    place: object = None,
    fallback: object = False,
    precision: object = "fp32",
    mask: object = "",
    pack: object = True,
    pool: object = "",
    normalize: object = False,
    optimize: object = True,
    example_inputs: object = None,
    dynamic_shapes: object = None,
    weights: object = (),
    passes: object = (),
    limits: object = None,
) -> Options:
    return Options(
        shapes=_as_dict(shapes, "shapes", _as_shape),
        dims=_as_dict(dims, "dims", _as_bounds),
        constants=_as_dict(constants, "constants", _as_constant),
        outputs=as_names(outputs, "outputs"),
        state=_as_dict(state, "state", as_name),
        stream=_as_dict(stream, "stream", _as_axis),
        sample_rate=0 if sample_rate is None else _as_sample_rate(sample_rate),
        backends=[name for names in as_names(backend, "backend") for name in names.split(",")],
        place=_as_dict(place, "place", as_name),
        fallback=bool(fallback),
        precision=as_name(precision, "precision"),
        mask=as_name(mask, "mask"),
        pack=bool(pack),
        pool=as_name(pool, "pool"),
        normalize=bool(normalize),
        optimize=bool(optimize),
        example_inputs=example_inputs,
        dynamic_shapes=dynamic_shapes,
        weights=[
            as_path(each, "weights") for each in (weights if isinstance(weights, list | tuple) else [weights])
        ],
        passes=_as_passes(passes),
        limits=as_limits(limits),
    )


@dataclass(frozen=True)
class DelegateSettings:
    """Empty or 0 leaves one to the runtime."""

    remote: str
    token: str
    timeout_ms: int
    device: str


def as_delegate_settings(
    *, remote: object = None, token: object = None, timeout: object = None, device: object = None
) -> DelegateSettings:
    def text(value: object, what: str) -> str:
        if value is not None and (not isinstance(value, str) or not value or "\0" in value):
            raise _refusal(what, "a string that is not empty", value)
        return value or ""

    seconds = 0 if timeout is None else as_amount(timeout, "timeout")
    if timeout is not None and seconds == 0:
        raise _refusal("timeout", "more than 0 seconds", timeout)
    return DelegateSettings(
        remote=text(remote, "remote"),
        token=text(token, "token"),
        timeout_ms=math.ceil(min(seconds * 1000, 2**31 - 1)),
        device=str(as_int(device, "device")) if isinstance(device, int) else text(device, "device"),
    )


def _is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: whoever has such an object has imported its module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_torch_module(source: object) -> bool:
    return _is_instance(source, "torch.nn", "Module")


def as_model(source: object, method: str = "", options: Options | None = None) -> Model:
    if _is_torch_module(source) or _is_instance(source, "torch.export", "ExportedProgram"):
        model: Model = importlib.import_module("ferrule._torch_export").as_torch_model(
            source, method, options
        )
        return model
    if isinstance(source, str | os.PathLike):
        return Model(as_path(source, "a model"), method=method)
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(None, bytes(source), method)
    if hasattr(source, "_native_graph"):
        return Model(None, method=method, graph=source._native_graph())
    if not hasattr(source, "SerializeToString"):
        raise _refusal(
            "a model", "a path, bytes, an onnx.ModelProto, a torch module or an ExportedProgram", source
        )
    try:
        return Model(None, source.SerializeToString(), method)
    except Exception as error:
        raise Error(
            f"cannot serialise the model ({error}): save one over 2 GB with external data, and pass its path"
        ) from error


def _share_of(value: object, source: object, key: object) -> object:
    """One source's part of `value`, if that is a list as long as theirs, or a dict with their keys."""
    if isinstance(source, Mapping):
        return value.get(key) if isinstance(value, Mapping) and value and set(value) <= set(source) else value
    is_parallel = isinstance(source, list | tuple) and isinstance(value, list) and len(value) == len(source)
    return value[key] if is_parallel and isinstance(value, list) and isinstance(key, int) else value


def as_models(source: object, options: Options) -> list[Model]:
    parts: dict[Any, object]
    if isinstance(source, Mapping):
        parts = {as_name(method, "a method's name"): each for method, each in source.items()}
    else:
        parts = dict(enumerate(source if isinstance(source, list | tuple) else [source]))
    if not parts:
        raise Error("no model was given")
    export = {"example_inputs": options.example_inputs, "dynamic_shapes": options.dynamic_shapes}
    if any(value is not None for value in export.values()) and not any(map(_is_torch_module, parts.values())):
        raise Error("example_inputs and dynamic_shapes are only for exporting a torch.nn.Module")
    models = []
    for key, each in parts.items():
        own: dict[str, Any] = {keyword: _share_of(value, source, key) for keyword, value in export.items()}
        models.append(as_model(each, key if isinstance(key, str) else "", replace(options, **own)))
    return models
