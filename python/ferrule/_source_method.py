"""What the source of one method says of itself, before any option is applied."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from ferrule import _native
from ferrule._arguments import Model, Options


class Format(Enum):
    """Each value is what a message calls such a source."""

    ONNX = "an ONNX model"
    EXPORTED = "a PyTorch program"
    PTE = "a .pte file"
    BUILT = "a builder's program"


@dataclass(frozen=True)
class SourceMethod:
    format: Format
    inputs: dict[str, tuple[str, list[int | str | None]]]
    """What a caller must give, in order: each one's element type and shape."""
    settable: set[str]
    """The names that `constants` may have."""
    outputs: list[str]
    states: list[str]
    """Those that the model holds for itself, such as the buffers that it changes."""
    kept: dict[str, Any] = field(default_factory=dict)
    """What peers have made of the source, since a search opens many."""


def _format_of(model: Model) -> Format:
    if model.graph is not None:
        return Format.BUILT if model.torch_source is None else Format.EXPORTED
    head = model.data[:8]
    if model.path is not None:
        with open(model.path, "rb") as file:
            head = file.read(8)
    return Format.EXPORTED if head.startswith(b"PK") else Format.PTE if head[4:6] == b"ET" else Format.ONNX


def one_for_each_method(models: list[Model], options: Options) -> list[Model]:
    return [
        replace(model, entry=entry) for model in models for entry in _native.source_entries(model, options)
    ]


def source_method(model: Model, options: Options) -> SourceMethod:
    declared, outputs, states = _native.describe_source(model, options)
    inputs = {
        name: (dtype, shape)
        for name, dtype, shape, has_default in declared
        if not has_default and name not in states
    }
    return SourceMethod(_format_of(model), inputs, {each[0] for each in declared}, outputs, states)
