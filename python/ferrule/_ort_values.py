"""ONNX Runtime's tensors and bindings, over NumPy arrays."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ferrule._arguments import Array, as_dtype, as_int, quoted
from ferrule._native import Error

if TYPE_CHECKING:
    from ferrule._ort_session import InferenceSession

_ONNX_NUMBERS = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
}


def type_text(dtype: str) -> str:
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(dtype, dtype) })"


def _element_dtype(element_type: Any) -> np.dtype[Any]:
    """Of a NumPy type, or of ONNX's number for one."""
    for name, number in _ONNX_NUMBERS.items():
        if element_type == number if isinstance(element_type, int) else np.dtype(element_type).name == name:
            return as_dtype(name)
    raise Error(f"{element_type} is not a type that a model can take")


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise Error(f"there is no device {quoted(device_type)}: this version has cpu")


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    """A view of the caller's memory."""
    dtype = _element_dtype(element_type)
    sizes = [as_int(size, "a size") for size in shape]
    if 0 in sizes:
        return np.empty(sizes, dtype)
    memory = (ctypes.c_byte * (math.prod(sizes) * dtype.itemsize)).from_address(
        as_int(address, "buffer_ptr", least=1)
    )
    return np.frombuffer(memoryview(memory), dtype).reshape(sizes)


class OrtValue:
    """A tensor in the CPU's memory."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, array: Array, /, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        """Shares the array's memory, if that is row-major."""
        _require_cpu(device_type)
        return cls(np.asarray(array, _element_dtype(array.dtype), order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, array: Array, /, onnx_element_type: int) -> OrtValue:
        return cls(np.asarray(array, order="C").view(_element_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.zeros(shape, _element_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array.view()

    def update_inplace(self, data: Array | OrtValue) -> None:
        new, old = np.asarray(data), self._array
        if (new.dtype.name, new.size) != (old.dtype.name, old.size):
            raise Error(f"{new.dtype} {list(new.shape)} cannot replace {old.dtype} {list(old.shape)}")
        old[...] = new.reshape(old.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_text(self._array.dtype.name)

    def element_type(self) -> int:
        return _ONNX_NUMBERS[self._array.dtype.name]

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    is_tensor = has_value

    def is_sparse_tensor(self) -> bool:
        return False

    is_tensor_sequence = is_sparse_tensor

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()


class IOBinding:
    """Arrays that `run_with_iobinding` reads and writes in place."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each call makes a new array."""
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise Error("buffer_ptr needs element_type and shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = self._results[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        for name in self._outputs.keys() - self._results.keys():
            raise Error(f"output {quoted(name)} has no value yet: call run_with_iobinding first")
        return [self._results[name] for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """The CPU's memory is always up to date."""

    synchronize_outputs = synchronize_inputs

    def _run(self, run_options: Any) -> None:
        if not self._outputs:
            raise Error("no output is bound")
        out = {name: value._array for name, value in self._outputs.items() if value is not None}
        results = self._session._run(list(self._outputs), self._inputs, run_options, out)
        for name, result in zip(self._outputs, results, strict=True):
            if name not in out:
                self._results[name] = OrtValue(result)
            elif result is not out[name]:
                raise Error(
                    f"output {quoted(name)} has shape {list(result.shape)}, "
                    f"but is bound to {list(out[name].shape)}"
                )
