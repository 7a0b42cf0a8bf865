"""Turns JSON values and columns of a table into a method's inputs.

Neither chooses its element types, so unlike a caller's arrays they are converted, where nothing is lost but
a float's precision.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ferrule._arguments import Array, as_dtype, quoted
from ferrule._native import Error

Port = Mapping[str, Any]
"""An input or an output, as `Program.summary` gives it."""

_NOT_FINITE = {"NaN": np.nan, "Infinity": np.inf, "-Infinity": -np.inf}


def as_input(value: object, name: str, dtype_name: str) -> Array:
    dtype = as_dtype(dtype_name)
    try:
        array = np.asarray(value)
    except ValueError:
        raise Error(f"input {quoted(name)} is not an array: its lists differ in length or depth") from None
    if array.dtype == dtype:
        return array
    kinds = "biu" if dtype.kind in "biu" else "iuf"
    if array.size > 0 and array.dtype.kind not in kinds:
        found = {"f": "floats", "b": "booleans"}.get(array.dtype.kind, "something other than numbers")
        raise Error(f"input {quoted(name)} must be {dtype_name}, but holds {found}")
    converted = array.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(converted, array):
        raise Error(f"input {quoted(name)} holds a number that does not fit {dtype_name}")
    return converted


def from_json(value: object) -> object:
    """Reads the strings that `to_json` writes."""
    if isinstance(value, list):
        return value if set(map(type, value)) <= {int, float} else [from_json(each) for each in value]
    return _NOT_FINITE.get(value, value) if isinstance(value, str) else value


def to_json(array: Array) -> object:
    """JSON has no numbers for NaN and infinity, so they become strings."""
    if array.dtype.kind in "biu":
        return array.tolist()
    numbers = array.astype(np.float64)
    if np.isfinite(numbers).all():
        return numbers.tolist()
    cells = numbers.astype(object)
    for text, number in _NOT_FINITE.items():
        cells[np.isnan(numbers) if np.isnan(number) else numbers == number] = text
    return cells.tolist()


def as_column(rows: Sequence[Array]) -> Array:
    """One array if the rows have one shape, and else an array of objects."""
    if all(row.shape == rows[0].shape for row in rows):
        return np.stack(rows)
    column = np.empty(len(rows), object)
    for number, row in enumerate(rows):
        column[number] = row
    return column
