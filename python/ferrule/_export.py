"""Writes a model for ExecuTorch or Core ML."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ferrule import _native
from ferrule._arguments import Path, Source, as_models, as_name, as_options, as_path, is_same_file
from ferrule._native import Error
from ferrule._program import CompileWarning, is_program

PARTITIONED_BACKENDS = ("vulkan", "coreml")


class Subgraph(NamedTuple):
    backend: str
    operators: dict[str, int]


@dataclass(frozen=True, repr=False)
class ExportReport:
    """The result of `export`. It prints as `ferrule export` does."""

    path: str
    subgraphs: list[Subgraph]
    operators: dict[str, int]
    """What no delegate has: those for ExecuTorch's portable kernels, or all of a Core ML program's."""

    def __repr__(self) -> str:
        return _native.export_text(self.subgraphs, self.operators, os.fsencode(self.path)).rstrip("\n")


def export(
    source: Source,
    output: Path,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, tuple[int, int]] | None = None,
    constants: Mapping[str, Any] | None = None,
    state: Mapping[str, str] | None = None,
    backend: str | None = None,
    precision: str | None = None,
    method: str | None = None,
    **compile_options: Any,
) -> ExportReport:
    """Writes a .pte file for ExecuTorch, or an .mlpackage for Core ML. On failure nothing is written.

    Args:
        source: One model, as `compile` takes it. So are the keywords that are not below.
        output: Its name says which to write.
        state: With it, or with `stream`, the export holds the state. Else that is passed in and out.
        backend: For a .pte file: "xnnpack", the default; "portable"; or "vulkan" or "coreml", which need
            ExecuTorch's Python package.
        precision: For an .mlpackage: "fp32", the default, or "fp16".
        method: Of a source that has several. By default the first.
    """
    options = as_options(
        shapes=shapes,
        dims=dims,
        constants=constants,
        state=state,
        backend=backend,
        precision=precision,
        **compile_options,
    )
    path = as_path(output, "output")
    model, *others = as_models(source, options)
    if others:
        raise Error("an export holds one model, but several were given")
    if is_program(model):
        raise Error("a compiled program cannot be exported: give the model that it was compiled from")
    if model.path is not None and is_same_file(model.path, path):
        raise Error("the output is the model itself, and would be replaced")
    if method is not None:
        model = replace(model, entry=as_name(method, "method"))
    if path.endswith(b".pte") and set(options.backends) & set(PARTITIONED_BACKENDS):
        subgraphs, operators = importlib.import_module("ferrule._partitioners").write(model, path, options)
    else:
        subgraphs, operators, messages = _native.write_export(model, path, options)
        for message in messages:
            warnings.warn(message, CompileWarning, stacklevel=2)
    return ExportReport(os.fsdecode(path), [Subgraph(*each) for each in subgraphs], operators)
