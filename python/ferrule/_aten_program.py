"""A graph of PyTorch's operators with its signature, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, TypeAlias

from ferrule import _native
from ferrule._arguments import Array
from ferrule._native import Error


class InputKind(Enum):
    USER_INPUT = 0
    PARAMETER = 1
    BUFFER = 2
    CONSTANT_TENSOR = 3


class OutputKind(Enum):
    USER_OUTPUT = 0
    BUFFER_MUTATION = 1
    USER_INPUT_MUTATION = 2


@dataclass(frozen=True)
class Reference:
    """An input of the graph, or what an earlier node gave."""

    name: str


@dataclass(frozen=True)
class ElementType:
    name: str
    """As NumPy and torch spell it."""


Argument: TypeAlias = "bool | int | float | str | ElementType | Reference | Graph | list[Argument] | None"
"""A layout, a device or a memory format is its name in torch, such as "cpu"."""


@dataclass(frozen=True)
class Node:
    name: str
    target: str
    """As "aten::add.Tensor" or "aten::relu"."""
    args: list[Argument]
    kwargs: dict[str, Argument]
    result: Argument
    """Names what it returns: a Reference, a list of such patterns, or None."""


@dataclass(frozen=True)
class Graph:
    """It sees only its own inputs."""

    inputs: list[str]
    nodes: list[Node]
    outputs: list[Argument]


@dataclass(frozen=True)
class InputSpec:
    kind: InputKind
    target: str
    dtype: str
    shape: tuple[int | str, ...]
    is_number: bool = False
    """A user input that the graph takes as a number, and not as a tensor."""


@dataclass(frozen=True)
class OutputSpec:
    kind: OutputKind
    target: str
    """A user output's name, or else the input that takes the value."""


def _argument(described: Any) -> Argument:
    if isinstance(described, list):
        return [_argument(each) for each in described]
    if not isinstance(described, tuple):
        literal: Argument = described
        return literal
    tag, contents = described
    if tag == "graph":
        return _graph(*contents)
    return Reference(contents) if tag == "reference" else ElementType(contents)


def _node(name: str, target: str, args: list[Any], kwargs: dict[str, Any], result: Any) -> Node:
    keywords = {keyword: _argument(each) for keyword, each in kwargs.items()}
    return Node(name, target, [_argument(each) for each in args], keywords, _argument(result))


def _graph(inputs: list[str], nodes: list[Any], outputs: list[Any]) -> Graph:
    return Graph(inputs, [_node(*node) for node in nodes], [_argument(each) for each in outputs])


class AtenProgram:
    """What `ProgramBuilder.get_program` gives: print it, compile it or export it.

    Attributes:
        graph: Its inputs, nodes and outputs.
        input_specs: One for each of the graph's inputs.
        output_specs: One for each of the graph's outputs.
        dims: The bounds of dimensions. A max of 2**63 - 1 is no bound.
    """

    def __init__(self, native: _native.AtenProgram) -> None:
        if not isinstance(native, _native.AtenProgram):
            raise Error("get an AtenProgram from a ProgramBuilder")
        self._native = native
        graph, inputs, outputs, self.dims = native.describe()
        self.graph = _graph(*graph)
        self.input_specs = [
            InputSpec(InputKind(kind), target, dtype, tuple(shape), is_number)
            for kind, target, dtype, shape, is_number in inputs
        ]
        self.output_specs = [OutputSpec(OutputKind(kind), target) for kind, target in outputs]

    @cached_property
    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters and buffers, by target."""
        return self._tensors(InputKind.PARAMETER, InputKind.BUFFER)

    @cached_property
    def constants(self) -> dict[str, Array]:
        """Copies of the constant tensors, by target."""
        return self._tensors(InputKind.CONSTANT_TENSOR)

    def _tensors(self, *kinds: InputKind) -> dict[str, Array]:
        specs = enumerate(self.input_specs)
        return {spec.target: self._native.tensor(i) for i, spec in specs if spec.kind in kinds}

    def _native_graph(self) -> _native.AtenProgram:
        return self._native

    def __str__(self) -> str:
        return self._native.text()

    def __repr__(self) -> str:
        return f"<ferrule.AtenProgram with {len(self.graph.nodes)} nodes>"
