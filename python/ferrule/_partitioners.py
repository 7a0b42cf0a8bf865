"""A .pte file with one of ExecuTorch's own delegates, which only its Python package can write."""

from __future__ import annotations

import importlib
import operator
import os
import tempfile
from collections import Counter
from dataclasses import replace
from typing import Any

from ferrule._arguments import Model, Options, quoted
from ferrule._edge import translate
from ferrule._executorch import lowered, quietly, runtime
from ferrule._native import Error
from ferrule._peer import blamed_on, import_engine

_NO_BOUND = 2**63 - 1


def _partitioner(backend: str) -> Any:
    if backend == "vulkan":
        return import_engine("executorch.backends.vulkan.partitioner.vulkan_partitioner").VulkanPartitioner()
    tools = import_engine("coremltools")
    specs = import_engine("executorch.backends.apple.coreml.compiler").CoreMLBackend.generate_compile_specs(
        compute_precision=tools.precision.FLOAT32,
        compute_unit=tools.ComputeUnit.CPU_AND_GPU,
        minimum_deployment_target=tools.target.iOS17,
    )
    # Core ML's own state is float16.
    return import_engine("executorch.backends.apple.coreml.partition").CoreMLPartitioner(
        compile_specs=specs, take_over_mutable_buffer=False
    )


def _operators_in(module: Any) -> dict[str, int]:
    calls = [node.target for node in module.graph.nodes if node.op == "call_function"]
    return Counter(
        ".".join(str(getattr(target, "__name__", target)).split(".")[:2]).replace(".", "::")
        for target in calls
        if target is not operator.getitem
    )


def _subgraphs(program: Any) -> list[tuple[str, dict[str, int]]]:
    delegates = [part for part in program.graph_module.modules() if hasattr(part, "backend_id")]
    return [(part.backend_id, dict(_operators_in(part.original_module))) for part in delegates]


def _kernels(plan: Any) -> dict[str, int]:
    """It fails on one that the stock runtime lacks, which would otherwise show only when the file loads."""
    steps = [each.instr_args for chain in plan.chains for each in chain.instructions]
    called = [plan.operators[step.op_index] for step in steps if hasattr(step, "op_index")]
    stock = set(runtime()._get_operator_names())
    names = {f"{each.name}.{each.overload}".rstrip(".") for each in called}
    if missing := sorted(names - stock):
        raise Error(f"ExecuTorch's stock runtime has no kernel for: {', '.join(missing)}")
    return dict(Counter(each.name for each in called))


def _replace_file(path: bytes, data: bytes) -> None:
    target = os.path.realpath(path)
    try:
        with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as folder:
            draft = os.path.join(folder, b"draft")
            with open(draft, "wb") as file:
                file.write(data)
            os.replace(draft, target)
    except OSError as error:
        raise Error(f"cannot write {quoted(os.fsdecode(path))}: {error.strerror}") from error


def write(
    model: Model, path: bytes, options: Options
) -> tuple[list[tuple[str, dict[str, int]]], dict[str, int]]:
    """Returns the subgraphs, and the operators that are left."""
    if len(options.backends) != 1:
        raise Error(f"an export takes one backend, but was given {', '.join(map(quoted, options.backends))}")
    if options.precision != "fp32":
        raise Error(f"a .pte file is written in fp32, and not in {quoted(options.precision)}")
    backend = options.backends[0]
    with quietly(), blamed_on(f"ExecuTorch cannot lower the model to {backend}"):
        import_engine("torch")
        partitioner = _partitioner(backend)
        translation = translate(model, replace(options, backends=[]), portable_only=True)
        if unbounded := [name for name, (_, most) in translation.program.dims.items() if most == _NO_BOUND]:
            raise Error(
                f"{', '.join(map(quoted, unbounded))} must have bounds, since ExecuTorch plans its memory "
                "ahead: give --dim NAME=MIN..MAX, or --shape"
            )
        exported = importlib.import_module("ferrule._exported_program").exported_program(translation)
        finished = lowered(exported, partitioner)
        kernels = _kernels(finished.executorch_program.execution_plan[0])
    _replace_file(path, bytes(finished.buffer))
    return _subgraphs(finished.exported_program()), kernels
