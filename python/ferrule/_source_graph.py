"""Walks the nodes of an ONNX graph."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter
from typing import Any


def reads(node: Any) -> Iterator[str]:
    """Its inputs, and whatever its subgraphs use."""
    yield from node.input
    for attribute in node.attribute:
        yield from (value.name for value in attribute.g.output)
        for inner in attribute.g.node:
            yield from reads(inner)


def needed_nodes(graph: Any, outputs: Iterable[str]) -> list[int]:
    """The indices of the nodes that these values need: in the file's order, as far as that can run."""
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    sources: dict[int, set[int]] = {}
    pending = [producers[name] for name in outputs if name in producers]
    while pending:
        index = pending.pop()
        if index not in sources:
            sources[index] = {producers[name] for name in reads(graph.node[index]) if name in producers}
            pending.extend(sources[index])
    sorter = TopologicalSorter(sources)
    sorter.prepare()
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order
