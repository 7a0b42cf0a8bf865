"""Operators and passes of your own."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ferrule import _native
from ferrule._native import Error, Size, printable
from ferrule._native import GraphNode as Node
from ferrule._native import GraphValue as Value

__all__ = [
    "Node",
    "Pass",
    "Rewriter",
    "Size",
    "Type",
    "Value",
    "maximum",
    "minimum",
    "register_operator",
    "require_equal",
]

_Extent: TypeAlias = int | Size


class Type(NamedTuple):
    """A tensor's element type and shape. A size that varies is a `Size`, which takes +, -, * and //."""

    dtype: DTypeLike
    shape: Sequence[_Extent]


def minimum(a: _Extent, b: _Extent) -> _Extent:
    return _native.minimum_size(a, b)


def maximum(a: _Extent, b: _Extent) -> _Extent:
    return _native.maximum_size(a, b)


def require_equal(a: _Extent, b: _Extent, what: str = "two sizes") -> _Extent:
    """For use in a rule. Fails now if they differ, and if that cannot be told, in each call where they do."""
    return _native.require_equal_sizes(a, b, what)


@contextlib.contextmanager
def _as_error() -> Iterator[None]:
    """An exception crosses the native code as text, so this puts its type and its place there."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise Error(printable(f"{type(error).__name__}: {error} ({place.filename}:{place.lineno})")) from None


def _types_in(results: object) -> list[tuple[str, Sequence[_Extent]]]:
    types = [results] if isinstance(results, Type) else results
    if not isinstance(types, list | tuple) or not all(isinstance(each, Type) for each in types):
        raise Error(f"it must return a Type or a list of them, but returned {printable(repr(results)[:80])}")
    return [(np.dtype(each.dtype).name, list(each.shape)) for each in types]


def _deliver(results: object, outputs: list[NDArray[Any]]) -> None:
    arrays = results if isinstance(results, list | tuple) else [results]
    if results is None or len(arrays) != len(outputs):
        count = 0 if results is None else len(arrays)
        raise Error(f"the kernel returned {count} arrays, where its size rule gave {len(outputs)}")
    for index, output in enumerate(outputs):
        array = np.asarray(arrays[index])
        if (array.dtype, array.shape) != (output.dtype, output.shape):
            raise Error(
                f"the kernel's result {index} is {array.dtype}{list(array.shape)}, "
                f"where its size rule gave {output.dtype}{list(output.shape)}"
            )
        np.copyto(output, array)


def register_operator(
    schema: str, sizes: Callable[..., Type | Sequence[Type]], kernel: Callable[..., Any] | None = None
) -> None:
    """Adds an operator for the rest of the process, or replaces one for later compiles and loads.

    Both functions get the tensors by position, with None for one that was left out, and the rest by keyword.

    Args:
        schema: As torch.library writes it: "acme::scale(Tensor x, float factor=2.0) -> Tensor". It also
            serves the ONNX node "scale" of the domain "acme".
        sizes: Takes a `Type` for each tensor, and returns one for each result.
        kernel: Takes read-only arrays, which last only for the call, and returns an array for each result.
            Without it, programs can be compiled and saved but not run.
    """
    if not isinstance(schema, str) or not callable(sizes) or not (kernel is None or callable(kernel)):
        raise Error("an operator takes a schema as a string, and a size rule and a kernel as functions")

    def apply_sizes(inputs: list[Any], attributes: dict[str, Any]) -> list[tuple[str, Sequence[_Extent]]]:
        with _as_error():
            return _types_in(sizes(*(each and Type(*each) for each in inputs), **attributes))

    def apply_kernel(inputs: list[Any], outputs: list[NDArray[Any]], attributes: dict[str, Any]) -> None:
        assert kernel is not None
        with _as_error():
            _deliver(kernel(*inputs, **attributes), outputs)

    _native.register_operator(schema, apply_sizes, None if kernel is None else apply_kernel)


class Rewriter:
    """Builds a replacement, right after the node that the rule is looking at."""

    def __init__(self, native: _native.GraphRewriter) -> None:
        self._native = native

    def call(self, target: str, /, *args: Any, **kwargs: Any) -> Any:
        """Calls an overload, as "aten::add.Tensor", or a registered operator. Several results are a list."""
        keywords = {name: self._argument(each) for name, each in kwargs.items()}
        values = self._native.call(str(target), self._argument(args), keywords)
        return values[0] if len(values) == 1 else values

    def constant(self, value: ArrayLike) -> Value:
        return self._native.constant(np.asarray(value))

    def _argument(self, given: Any) -> Any:
        if isinstance(given, list | tuple):
            return [self._argument(each) for each in given]
        if isinstance(given, np.dtype) or (isinstance(given, type) and issubclass(given, np.generic)):
            return (np.dtype(given).name,)
        if isinstance(given, np.generic):
            return given.item()
        return self.constant(given) if isinstance(given, np.ndarray) else given


_Rule: TypeAlias = Callable[[Node, Rewriter], Value | Sequence[Value] | None]


@dataclass(frozen=True)
class Pass:
    """A rewrite for `compile(passes=...)`, which also takes a bare rule and names it after the function.

    Args:
        rule: Sees each node once, in order. It returns a value for each of the node's outputs, or None.
        after: The built-in rewrite that it follows. By default it comes before them all.
    """

    name: str
    rule: _Rule
    after: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.rule) or not isinstance(self.after, str):
            raise Error(
                "a pass takes a name, a function, and perhaps the name of the rewrite that it follows"
            )

    def _apply(self, node: Node, rewriter: _native.GraphRewriter) -> Sequence[Value]:
        with _as_error():
            given = self.rule(node, Rewriter(rewriter))
        values = [] if given is None else [given] if isinstance(given, Value) else given
        if not isinstance(values, list | tuple) or not all(isinstance(each, Value) for each in values):
            raise Error(f"it must return values of the graph or None, but returned {type(given).__name__}")
        return values
