"""Makes what is kept of a program: its file, a record of some calls, and a saved state."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx

import ferrule
from format_files.graph import Array, Graph

Files: TypeAlias = dict[str, bytes]
"""By suffix."""
Call: TypeAlias = tuple[dict[str, Array], dict[str, Array]]
"""Inputs, and the outputs to expect."""

TOLERANCE = 1e-4


def reference_record(model: onnx.ModelProto, program: ferrule.Program, **settings: Any) -> bytes:
    """With ONNX Runtime's results."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "record.npz")
        settings = {"calls": 2, "tolerance": TOLERANCE} | settings
        report = ferrule.check(model, program, record=path, **settings)
        if not report:
            raise ValueError(report)
        return path.read_bytes()


def checked(graph: Graph, calls: int = 2, tolerance: float = TOLERANCE, **options: Any) -> Files:
    program = ferrule.compile(graph.model(), **options)
    record = reference_record(graph.model(), program, inputs=graph.given, calls=calls, tolerance=tolerance)
    return {".fer": bytes(program), ".npz": record}


def recorded(program: ferrule.Program, calls: Sequence[Call]) -> Files:
    """For results that `check` cannot get from another engine."""
    arrays: dict[str, Any] = {
        "version": np.array(1),
        "method": np.frombuffer(program.methods[0].encode(), np.uint8),
        "calls": np.array(len(calls)),
        "tolerance": np.array(TOLERANCE),
    }
    instance = program.instance()
    for number, (inputs, outputs) in enumerate(calls, 1):
        for name, got in instance.run(inputs).items():
            np.testing.assert_allclose(got, outputs[name], rtol=0, atol=TOLERANCE, strict=True)
        arrays |= {f"{number}/input/{name}": array for name, array in inputs.items()}
        arrays |= {f"{number}/output/{name}": array for name, array in outputs.items()}
    record = io.BytesIO()
    np.savez(record, **arrays)
    return {".fer": bytes(program), ".npz": record.getvalue()}


def with_saved_state(files: Files) -> Files:
    """Adds the state as it is before the record's last call."""
    instance = ferrule.load(files[".fer"]).instance()
    record = np.load(io.BytesIO(files[".npz"]))
    for number in range(1, int(record["calls"])):
        prefix = f"{number}/input/"
        instance.run({key.removeprefix(prefix): record[key] for key in record if key.startswith(prefix)})
    return files | {".state": instance.save_state()}
