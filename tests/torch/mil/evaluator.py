"""Walks the program's protobuf message, and checks each value against the type that it declares."""

import functools
import inspect
from collections import ChainMap
from pathlib import Path

import numpy as np
from coremltools.libmilstoragepython import _BlobStorageReader
from coremltools.models.utils import load_spec
from coremltools.proto import MIL_pb2

from mil import elementwise, indexing, layers, movement, recurrent, reductions, windows  # noqa: F401
from mil.table import OPERATORS

DTYPES = {
    getattr(MIL_pb2, name.upper()): np.dtype(name)
    for name in ["bool", "float16", "float32", "int8", "int16", "int32", "uint8", "uint16", "uint32"]
}
BLOB_READERS = {"float16": "read_fp16_data", "float32": "read_float_data"}
TUPLE_PARAMETERS = {"values", "loop_vars", "ref_tensors"}
CHOOSE_THEIR_TYPE = {"cast", "constexpr_cast"}
signature = functools.cache(inspect.signature)


class EvaluationError(Exception):
    pass


class Evaluator:
    """Has the methods of coremltools' MLModel that a prediction needs."""

    def __init__(self, path):
        self._folder = Path(path) / "Data" / "com.apple.CoreML"
        self._spec = load_spec(str(self._folder / "model.mlmodel"))
        self._function = self._spec.mlProgram.functions["main"]
        self._blobs = functools.cache(self._open_blobs)
        self._constants = {}
        self.operators_run = set()

    def get_spec(self):
        return self._spec

    def make_state(self):
        return State(
            {
                port.name: np.zeros(sizes_of(wrapped), DTYPES[wrapped.dataType])
                for port in self._function.inputs
                if (wrapped := port.type.stateType.wrappedType.tensorType).dataType
            }
        )

    def predict(self, data, state=None):
        features = {feature.name: feature.type.multiArrayType for feature in self._spec.description.input}
        if data.keys() != features.keys():
            raise EvaluationError(f"the inputs are {list(features)}, not {list(data)}")
        scope = ChainMap()
        for port in self._function.inputs:
            if port.type.HasField("stateType"):
                scope[port.name] = (state, port.name)
            else:
                check_range(port.name, data[port.name], features[port.name])
                define(scope, port, np.asarray(data[port.name]))
        block = self._function.block_specializations[self._function.opset]
        with np.errstate(all="ignore"):
            return dict(zip(block.outputs, self._run_block(block, scope), strict=True))

    def _run_block(self, block, outer, arguments=()):
        scope = outer.new_child()
        for port, value in zip(block.inputs, arguments, strict=True):
            define(scope, port, value)
        for operation in block.operations:
            try:
                for port, value in zip(operation.outputs, self._run(operation, scope), strict=True):
                    define(scope, port, value)
            except EvaluationError:
                raise
            except Exception as error:
                names = ", ".join(port.name for port in operation.outputs)
                raise EvaluationError(f"{names} = {operation.type}: {error!r}") from error
        return [scope[name] for name in block.outputs]

    def _run(self, operation, scope):
        self.operators_run.add(operation.type)
        arguments = {key: self._argument(key, given, scope) for key, given in operation.inputs.items()}
        match operation.type:
            case "const":
                return [self._value(operation.attributes["val"])]
            case "cond":
                return self._run_block(operation.blocks[0 if arguments["pred"].item() else 1], scope)
            case "while_loop":
                test, body = operation.blocks
                values = arguments["loop_vars"]
                while self._run_block(test, scope, values)[0].item():
                    values = self._run_block(body, scope, values)
                return values
            case "read_state":
                state, name = arguments["input"]
                return [state.read_state(name)]
            case "write_state":
                state, name = arguments["input"]
                assert arguments["data"].dtype == state.read_state(name).dtype
                state.write_state(name, arguments["data"])
                return []
        attributes = {key: self._value(value) for key, value in operation.attributes.items() if key != "name"}
        return apply(operation.type, arguments | attributes)

    def _argument(self, key, given, scope):
        values = [scope[item.name] if item.name else self._value(item.value) for item in given.arguments]
        if key in TUPLE_PARAMETERS:
            return values
        (value,) = values
        return value

    def _open_blobs(self, name):
        return _BlobStorageReader(str(self._folder / name.removeprefix("@model_path/")))

    def _value(self, value):
        declared = value.type.tensorType
        if declared.dataType == MIL_pb2.STRING:
            (text,) = value.immediateValue.tensor.strings.values
            return text
        dtype, shape = DTYPES[declared.dataType], sizes_of(declared)
        if value.HasField("blobFileValue"):
            name, offset = key = value.blobFileValue.fileName, value.blobFileValue.offset
            if key not in self._constants:
                read = getattr(self._blobs(name), BLOB_READERS.get(dtype.name, f"read_{dtype.name}_data"))
                self._constants[key] = np.array(read(offset)).view(dtype)
            return self._constants[key].reshape(shape)
        tensor = value.immediateValue.tensor
        field = tensor.WhichOneof("value")
        if field == "bytes":
            return np.frombuffer(tensor.bytes.values, dtype).reshape(shape)
        return np.array(getattr(tensor, field).values, dtype).reshape(shape)


class State:
    def __init__(self, arrays):
        self._arrays = arrays

    def read_state(self, name):
        return self._arrays[name]

    def write_state(self, name, value):
        assert value.shape == self._arrays[name].shape
        self._arrays[name] = value.astype(self._arrays[name].dtype)


def sizes_of(declared):
    return [size.constant.size if size.HasField("constant") else None for size in declared.dimensions]


def define(scope, port, value):
    if not isinstance(value, str | list):
        dtype, sizes = DTYPES[port.type.tensorType.dataType], sizes_of(port.type.tensorType)
        fits = len(sizes) == value.ndim and all(
            size in (None, real) for size, real in zip(sizes, value.shape, strict=True)
        )
        if value.dtype != dtype or not fits:
            raise EvaluationError(f"{port.name} is declared {dtype}{sizes} but is {value.dtype}{value.shape}")
    scope[port.name] = value


def check_range(name, value, feature):
    for size, allowed in zip(np.shape(value), feature.shapeRange.sizeRanges, strict=False):
        if size < allowed.lowerBound or 0 <= allowed.upperBound < size:
            raise EvaluationError(f"{name}: {size} is not in [{allowed.lowerBound}, {allowed.upperBound}]")


def widened(value):
    if isinstance(value, list):
        return [widened(item) for item in value]
    return value.astype(np.float32) if getattr(value, "dtype", None) == np.float16 else value


def apply(name, arguments):
    """Rounds each result to the type of the first float argument, as a float16 device would."""
    function = OPERATORS[name]
    results = function(**{key: widened(value) for key, value in arguments.items()})
    if name.startswith(("make_list", "list_write", "list_scatter")):
        return [results]
    results = [np.asarray(result) for result in (results if isinstance(results, tuple) else [results])]
    if name in CHOOSE_THEIR_TYPE:
        return results
    ordered = [arguments[key] for key in signature(function).parameters if key in arguments]
    arrays = [item for value in ordered for item in (value if isinstance(value, list) else [value])]
    floats = [array.dtype for array in arrays if isinstance(array, np.ndarray) and array.dtype.kind == "f"]
    precision = floats[0] if floats else np.float32
    return [narrowed(result, precision) for result in results]


def narrowed(result, precision):
    if result.dtype.kind == "f":
        return result.astype(precision, copy=False)
    return result.astype(np.int32) if result.dtype == np.int64 else result
