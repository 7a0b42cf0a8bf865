"""Puts what users give a builder in the extension's form. torch's objects are read without importing it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from ferrule import _native
from ferrule._arguments import _INT64_MAX, _as_bounds, _as_dict, _refusal, as_int, quoted
from ferrule._native import Error

_Choice = TypeVar("_Choice", bound=Enum)

_DEEPEST_LIST = 16


@dataclass(frozen=True)
class TensorSpec:
    """A user input's type without values.

    Attributes:
        shape: Each extent is a size, a dimension's name, a `torch.export.Dim` or a `torch.SymInt`.
        dtype: A name, or a type of NumPy's or torch's.
        dims: Bounds named dimensions, both ends included.
    """

    shape: Sequence[Any]
    dtype: Any = "float32"
    dims: Mapping[str, tuple[int, int]] = field(default_factory=dict)


def is_torch(value: object, *class_names: str) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and any(isinstance(value, getattr(torch, name)) for name in class_names)


def as_choice(value: object, choices: type[_Choice], what: str) -> _Choice:
    """Takes a member, a namesake from torch's or ExecuTorch's enum, or its name in any case."""
    name = value.name if isinstance(value, Enum) else value
    if not isinstance(name, str) or name.upper() not in choices.__members__:
        raise _refusal(what, "one of " + ", ".join(quoted(each.name.lower()) for each in choices), name)
    return choices[name.upper()]


def as_operator(op: Any) -> str:
    if isinstance(op, str):
        return op
    if hasattr(op, "_qualified_op_name"):
        return str(op._qualified_op_name)
    if hasattr(op, "_schema"):
        return f"{op._schema.name}.{op._schema.overload_name or 'default'}"
    # A higher-order operator, or a function on sizes such as operator.mul.
    namespace = getattr(op, "namespace", None) or getattr(op, "__module__", None)
    if not callable(op) or not isinstance(namespace, str) or not hasattr(op, "__name__"):
        raise _refusal("an operator", "a name or an overload from torch.ops", op)
    return f"{namespace}::{op.__name__}"


def _dtype_name(dtype: Any) -> str:
    if isinstance(dtype, str) or is_torch(dtype, "dtype"):
        return str(dtype).removeprefix("torch.")
    if not _is_numpy_type(dtype):
        raise _refusal("an element type", "a name, or a type of NumPy's or torch's", dtype)
    return str(np.dtype(dtype).name)


def _is_numpy_type(value: object) -> bool:
    return isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic))


def _symbolic_extent(size: Any) -> int | str:
    return int(size.node.expr) if size.node.expr.is_number else str(size.node.expr)


def _as_extent(size: Any, dims: dict[str, tuple[int, int]]) -> int | str:
    """Adds the bounds that it has of its own to `dims`."""
    if is_torch(size, "SymInt"):
        extent = _symbolic_extent(size)
        bounds = size.node.shape_env.bound_sympy(size.node.expr)
        # torch reasons as if a size were at least 2, but lets a program take 0 and 1.
        least, most = bounds.lower if bounds.lower > 2 else 0, bounds.upper
    elif all(hasattr(size, attribute) for attribute in ("__name__", "min", "max")):
        extent, least, most = size.__name__, size.min, size.max
    else:
        return size if isinstance(size, str) else as_int(size, "a size")
    if isinstance(extent, str) and (least > 0 or most < _INT64_MAX - 1):
        dims.setdefault(extent, (int(least), int(most) if most < _INT64_MAX - 1 else _INT64_MAX))
    return extent


def as_input_type(value: Any) -> tuple[str, list[int | str], dict[str, tuple[int, int]]]:
    """The element type, the shape and the bounds of a TensorSpec, or of a tensor of torch's."""
    if not isinstance(value.shape, Iterable) or isinstance(value.shape, str | bytes):
        raise _refusal("a shape", "a tuple of sizes and names", value.shape)
    dims = _as_dict(value.dims if isinstance(value, TensorSpec) else None, "dims", _as_bounds)
    return _dtype_name(value.dtype), [_as_extent(size, dims) for size in value.shape], dims


def as_values(value: Any, what: str) -> object:
    """An array that the extension can read."""
    is_tensor = is_torch(value, "Tensor")
    if isinstance(value, TensorSpec) or (is_tensor and (value.is_meta or hasattr(value, "fake_mode"))):
        raise Error(f"{what} has no values, which only a user input can do without: give a real tensor")
    return value.detach().resolve_neg() if is_tensor else value


def as_argument(value: Any, depth: int = 0) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | float | str):
        return value
    if isinstance(value, int):
        return as_int(value, "an integer argument", least=-_INT64_MAX - 1)
    if isinstance(value, list | tuple):
        if depth > _DEEPEST_LIST:
            raise Error(f"an argument's lists go more than {_DEEPEST_LIST} deep")
        return [as_argument(each, depth + 1) for each in value]
    if isinstance(getattr(value, "_native", None), _native.BuilderValue):
        return value._native
    if hasattr(value, "_native_graph"):
        return value._native_graph()
    if _is_numpy_type(value) or is_torch(value, "dtype"):
        return _native.ElementType(_dtype_name(value))
    if is_torch(value, "device", "layout", "memory_format"):
        return str(value).removeprefix("torch.")
    if is_torch(value, "SymInt"):
        return _symbolic_extent(value)
    if hasattr(value, "__dlpack__"):
        raise Error('an array cannot be an argument: make it a placeholder of the kind "constant_tensor"')
    raise _refusal("an argument", "a value of the builder, a number, a string, a type, a list or None", value)
