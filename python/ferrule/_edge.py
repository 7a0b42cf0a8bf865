"""A model as a graph of core ATen operators. Nothing here needs torch."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule import _native
from ferrule._arguments import Model, Options, Source, as_model, as_options
from ferrule._aten_program import AtenProgram, Graph
from ferrule._native import Error
from ferrule._program import CompileWarning, is_program


@dataclass(frozen=True)
class Dimension:
    min: int
    max: int
    """The ends of int64 are no bounds."""
    example: int | None
    """None for one that depends on data."""


@dataclass(frozen=True)
class Translation:
    program: AtenProgram
    formulas: Graph
    """Takes `dimensions`, and gives the shape of each of `values`."""
    dimensions: list[Dimension]
    values: list[tuple[str, str | None]]
    """Names and element types. A number has none, and is the one entry of its shape."""
    origins: dict[str, str]
    """By node: the node of the source that it comes from."""
    model: Model
    """The program's weights may be views of its bytes."""


def translate(source: Source | Model, options: Options, portable_only: bool = False) -> Translation:
    model = source if isinstance(source, Model) else as_model(source)
    if is_program(model):
        raise Error("a compiled program cannot be exported: give the model that it was compiled from")
    program, (formulas, dimensions, values), origins, messages = _native.translate_to_edge(
        model, options, portable_only
    )
    for message in messages:
        warnings.warn(message, CompileWarning, stacklevel=3)
    bounds = [Dimension(*each) for each in dimensions]
    return Translation(AtenProgram(program), AtenProgram(formulas).graph, bounds, values, origins, model)


def to_exported_program(
    source: Source,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, tuple[int, int]] | None = None,
    constants: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    state: Mapping[str, str] | None = None,
    stream: Mapping[str, int] | None = None,
) -> Any:
    """Gives a model as a `torch.export.ExportedProgram` of functional core operators.

    Its module takes the inputs in the source's order, and returns a tuple of the outputs. State is held in
    buffers. The source and the keywords are those of `compile`.
    """
    options = as_options(
        shapes=shapes, dims=dims, constants=constants, outputs=outputs, state=state, stream=stream
    )
    try:
        from ferrule._exported_program import exported_program
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "sympy"):
            raise
        raise Error("to_exported_program needs PyTorch: pip install torch") from error
    return exported_program(translate(source, options))
