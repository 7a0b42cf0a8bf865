"""A source's nodes, in one form whatever its format, for the search after a failed check."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

from ferrule._onnx_peers import read_proto
from ferrule._source_graph import needed_nodes, reads
from ferrule._source_method import Format
from ferrule._torch_source import exported_program, torch_module
from ferrule._trial import Trial

_MAKERS_OF_SEQUENCES = {
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceErase",
    "SequenceInsert",
    "SequenceMap",
    "SplitToSequence",
}


@dataclass(frozen=True)
class SourceNode:
    name: str
    op: str
    reads: list[str]
    outputs: list[str]
    can_be_seen: bool
    """Whether its values are worth making outputs of, and can be."""
    is_final: bool = False
    """Whether the model returns its value, under another name."""


def _onnx_node(node: Any) -> SourceNode:
    name = str(node.name or next(filter(None, node.output), ""))
    can_be_seen = node.op_type != "Constant" and node.op_type not in _MAKERS_OF_SEQUENCES
    return SourceNode(name, node.op_type, list(reads(node)), list(node.output), can_be_seen)


def _torch_node(node: Any) -> SourceNode:
    results = [user for user in node.users if user.target is operator.getitem] or [node]
    are_tensors = all(isinstance(each.meta.get("val"), torch_module().Tensor) for each in results)
    inputs = [each.name for each in node.all_input_nodes]
    is_final = any(user.op == "output" for each in results for user in each.users)
    return SourceNode(
        node.name, str(node.target), inputs, [each.name for each in results], are_tensors, is_final
    )


def source_nodes(trial: Trial, values: list[str]) -> list[SourceNode]:
    """Those that `values` may need, in order. None where the reference shows no inner values."""
    assert trial.model is not None
    if trial.source.format is Format.ONNX:
        graph = read_proto(trial.model, with_weights=False).graph
        return [_onnx_node(graph.node[index]) for index in needed_nodes(graph, values)]
    if trial.source.format is not Format.EXPORTED:
        return []
    calls = [node for node in exported_program(trial).graph.nodes if node.op == "call_function"]
    return [_torch_node(node) for node in calls if node.target is not operator.getitem]
