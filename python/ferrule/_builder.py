"""Makes a graph of PyTorch's operators by hand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, ParamSpec, TypeVar

from ferrule import _native
from ferrule._arguments import _INT64_MAX, _refusal, as_int, as_name, quoted
from ferrule._aten_program import AtenProgram, InputKind, OutputKind
from ferrule._builder_arguments import (
    TensorSpec,
    as_argument,
    as_choice,
    as_input_type,
    as_operator,
    as_values,
    is_torch,
)
from ferrule._native import Error, printable
from ferrule._program import Program

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class IrMode(Enum):
    EDGE = 0
    """Only functional core operators."""
    ATEN = 1
    """Any operator that Ferrule has."""
    EXIR = EDGE


class Value:
    """An input of a builder's graph, or what a node gives. Indexing one that is a list adds a node.

    Attributes:
        kind: "tensor", "int", "float", "bool", "list", "none", or "complex" for a complex tensor.
        dtype: A tensor's, by name.
        shape: A tensor's. An extent that varies is a formula, which can be passed wherever a size is wanted.
    """

    def __init__(self, builder: ProgramBuilder, native: _native.BuilderValue) -> None:
        self._builder = builder
        self._native = native
        self.name = native.name()
        self.kind, self.dtype, shape, self._length = native.type()
        self.shape = None if shape is None else tuple(shape)

    def __getitem__(self, key: int) -> Value:
        return self._builder.call_getitem(self, key)

    def __iter__(self) -> Iterator[Value]:
        if self.kind != "list":
            raise Error(f"only a list has items, and {quoted(self.name)} is {self._native.text()}")
        return (self[key] for key in range(self._length))

    def __repr__(self) -> str:
        return f"%{printable(self.name)}: {self._native.text()}"


def _also_takes(**ours: str) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """Lets a method take its keywords under the names that ExecuTorch's builder gives them."""

    def decorate(method: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        @functools.wraps(method)
        def renaming(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
            for theirs in ours.keys() & kwargs.keys():
                if ours[theirs] in kwargs:
                    raise TypeError(f"{theirs} is another name for {ours[theirs]}: give one of them")
                kwargs[ours[theirs]] = kwargs.pop(theirs)
            return method(*args, **kwargs)

        return renaming

    return decorate


def _as_list(values: object, what: str) -> list[Any]:
    if values is not None and not isinstance(values, list | tuple):
        raise _refusal(what, "a list or a tuple", values)
    return list(values or ())


def _as_value(value: object, what: str) -> _native.BuilderValue:
    if not isinstance(value, Value):
        raise _refusal(what, "a value that the builder gave", value)
    return value._native


class ProgramBuilder:
    """Makes a graph of PyTorch's operators, with or without torch. A call that fails changes nothing.

    Args:
        mode: "edge", the default, allows only functional core operators. "aten" allows any.
        exceptions: Operators that the edge mode lets pass. A name without an overload covers them all.
        fake_tensor_mode: Taken for ExecuTorch's sake. Ferrule infers types itself, and has no use for it.
    """

    @_also_takes(_core_aten_ops_exception_list="exceptions")
    def __init__(
        self,
        mode: Enum | str | None = None,
        exceptions: Sequence[object] | None = None,
        fake_tensor_mode: object = None,
    ) -> None:
        self._mode = IrMode.EDGE if mode is None else as_choice(mode, IrMode, "mode")
        names = [as_operator(op) for op in _as_list(exceptions, "exceptions")]
        self._builder = _native.ProgramBuilder(self._mode.value, names)

    @property
    def mode(self) -> IrMode:
        return self._mode

    @_also_takes(target="name", fake_tensor="value", input_kind="kind")
    def placeholder(self, name: str, value: object, kind: Enum | str = InputKind.USER_INPUT) -> Value:
        """Adds an input.

        Args:
            name: What callers, the state dict or the constants know it as.
            value: An array or a tensor, which is copied. A user input takes only its type and shape, so that
                a `TensorSpec` or a fake tensor will do, and its sizes may be symbolic.
            kind: "user_input", "parameter", "buffer" or "constant_tensor".
        """
        what = f"placeholder {quoted(as_name(name, 'a name'))}"
        role = as_choice(kind, InputKind, f"the kind of {what}")
        if role is InputKind.USER_INPUT and (isinstance(value, TensorSpec) or is_torch(value, "Tensor")):
            return Value(self, self._builder.add_input(name, *as_input_type(value)))
        if value is None:
            raise _refusal(what, "an array", value)
        return Value(self, self._builder.add_tensor(name, as_values(value, what), role.value))

    def call_operator(
        self,
        op: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
        meta: object = None,
    ) -> Value:
        """Adds a node, and infers its result's type and shape at once.

        Args:
            op: An overload, from `torch.ops`, from ExecuTorch's edge dialect or as "aten.add.Tensor". For a
                name alone, as "add", the arguments choose the overload.
            args: Values of this builder, numbers, strings, element types, lists of these, and None.
            kwargs: The same, by name.
            meta: Taken for ExecuTorch's sake. Nodes keep no metadata.
        """
        if kwargs is not None and not isinstance(kwargs, Mapping):
            raise _refusal("kwargs", "a dict", kwargs)
        arguments = [as_argument(each) for each in _as_list(args, "args")]
        keywords = {as_name(name, "a keyword"): as_argument(each) for name, each in (kwargs or {}).items()}
        return Value(self, self._builder.call_operator(as_operator(op), arguments, keywords))

    def call_program(self, program: Program, args: Sequence[Value] = (), method: int | str = 0) -> Value:
        """Adds a node that runs a compiled program, which is embedded with its delegates. Gives a list.

        Each such node has a state of its own, under the node's name, a dot and the inner name.

        Args:
            args: The method's inputs, in its order.
            method: Its index or name.
        """
        if not isinstance(program, Program):
            raise _refusal("the program", "what ferrule.compile or ferrule.load gives", program)
        inputs = [_as_value(each, "an input") for each in _as_list(args, "args")]
        return Value(self, self._builder.call_program(program._native, inputs, program._method_index(method)))

    def call_getitem(self, value: Value, key: int, meta: object = None) -> Value:
        """One result of an operator that gives several."""
        index = as_int(key, "key", least=-_INT64_MAX)
        return Value(self, self._builder.call_getitem(_as_value(value, "value"), index))

    @_also_takes(results="values", output_kinds="kinds", output_targets="targets")
    def output(
        self,
        values: Sequence[Value],
        kinds: Sequence[Enum | str] | None = None,
        targets: Sequence[str | None] | None = None,
    ) -> None:
        """Ends the graph.

        Args:
            values: Tensors or numbers.
            kinds: For each, "user_output" (the default), "buffer_mutation" or "user_input_mutation".
            targets: For a mutation, the placeholder that takes the value. For a user output, a name in the
                place of the value's own, or None.
        """
        self._builder.output(
            [_as_value(value, "an output") for value in _as_list(values, "values")],
            [as_choice(kind, OutputKind, "an output's kind").value for kind in _as_list(kinds, "kinds")],
            ["" if name is None else as_name(name, "a target") for name in _as_list(targets, "targets")],
        )

    def get_program(self) -> AtenProgram:
        """The graph and its signature. The edge mode fails with every node that is outside the dialect."""
        return AtenProgram(self._native_graph())

    def get_edge_program(self) -> AtenProgram:
        """The same after the compiler's rewrites, in functional core operators."""
        return AtenProgram(self._builder.get_edge_program())

    def _native_graph(self) -> _native.AtenProgram:
        return self._builder.get_program()
