"""What Core ML demands of an ML Program beyond the checks that coremltools makes when it loads one.

The rules are those that coremltools' converter keeps when it writes a program.
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from typing import Any

from ferrule._arguments import quoted

FEATURE_TYPES = {"FLOAT16": "float16", "FLOAT32": "float32", "INT32": "int32"}

_MOST_AXES = 5
_FIRST_VERSION_WITH_STATE = 9
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_@]*")
_KEYWORD = re.compile(
    r"any|bool|program|func|tensor|list|dict|tuple|true|false|string|state|bf16|fp(16|32|64)|u?int(8|16|32|64)"
)


def operations_of(block: Any) -> Iterator[Any]:
    """Of a block of the protobuf message or of a rebuilt one, with those of its inner blocks."""
    for operation in block.operations:
        yield operation
        for inner in operation.blocks:
            yield from operations_of(inner)


def faults_of(spec: Any, program: Any) -> Iterator[str]:
    """`program` is what coremltools rebuilt from `spec`."""
    function = spec.mlProgram.functions["main"]
    block = function.block_specializations[function.opset]
    if function.opset != f"CoreML{spec.specificationVersion - 1}":
        yield f"the opset {quoted(function.opset)} is not that of version {spec.specificationVersion}"
    if spec.description.state and spec.specificationVersion < _FIRST_VERSION_WITH_STATE:
        yield f"state needs version {_FIRST_VERSION_WITH_STATE} of the specification"
    yield from _interface_faults(spec.description, function, block)
    yield from _name_faults(block, function.inputs, set())
    rebuilt = {
        value.name: value
        for operation in operations_of(program.functions["main"])
        if operation.op_type != "const"
        for value in operation.outputs
    }
    for operation in operations_of(block):
        for index, port in enumerate(operation.outputs):
            faults = list(_value_faults(port.type, operation))
            if operation.type != "const" and port.name in rebuilt:
                faults += _inference_faults(port.type, rebuilt[port.name])
                faults += _parameter_faults(operation, rebuilt[port.name].op) if index == 0 else []
            yield from (f"{quoted(port.name)} ({operation.type}) {fault}" for fault in faults)


def _sizes(tensor: Any) -> list[int | None]:
    return [size.constant.size if size.HasField("constant") else None for size in tensor.dimensions]


def _type_name(tensor: Any) -> str:
    return str(tensor.DESCRIPTOR.fields_by_name["dataType"].enum_type.values_by_number[tensor.dataType].name)


def _interface_faults(description: Any, function: Any, block: Any) -> Iterator[str]:
    inputs = {port.name: port.type for port in function.inputs}
    results = {port.name: port.type for operation in block.operations for port in operation.outputs}
    if sorted(inputs) != sorted(feature.name for feature in [*description.input, *description.state]):
        yield "the inputs and states that it describes are not those of its program"
    elif sorted(set(block.outputs)) != sorted(feature.name for feature in description.output):
        yield "the outputs that it describes are not those of its program, each once"
    elif unmade := [name for name in block.outputs if name not in results]:
        yield from (f"the output {quoted(name)} is not the result of an operator" for name in unmade)
    else:
        for kind, features, types, find in [
            ("input", description.input, inputs, _input_faults),
            ("state", description.state, inputs, _state_faults),
            ("output", description.output, results, _array_faults),
        ]:
            for feature in features:
                faults = find(feature.type, types[feature.name])
                yield from (f"the {kind} {quoted(feature.name)} {fault}" for fault in faults)


def _array_faults(feature: Any, declared: Any) -> Iterator[str]:
    array, name = feature.multiArrayType, _type_name(declared.tensorType)
    if name not in FEATURE_TYPES:
        yield f"is {name.lower()}, but must be one of {', '.join(FEATURE_TYPES.values())}"
    elif array.ArrayDataType.Name(array.dataType) != name:
        yield f"is {name.lower()} in the program, but is described otherwise"
    sizes = _sizes(declared.tensorType)
    if array.shape and sizes and not _fits(list(array.shape), sizes):
        yield f"has the shape {sizes} in the program, but is described as {list(array.shape)}"


def _fits(shape: list[int], sizes: list[int | None]) -> bool:
    return len(shape) == len(sizes) and all(b in (None, a) for a, b in zip(shape, sizes, strict=True))


def _input_faults(feature: Any, declared: Any) -> Iterator[str]:
    yield from _array_faults(feature, declared)
    array, sizes = feature.multiArrayType, _sizes(declared.tensorType)
    ranges = array.shapeRange.sizeRanges
    if not 1 <= len(array.shape) <= _MOST_AXES or min(array.shape) < 1:
        yield f"needs 1 to {_MOST_AXES} axes, none of them empty"
    elif not ranges:
        if None in sizes and not array.HasField("enumeratedShapes"):
            yield "has an unknown size but no range"
    elif len(ranges) != len(array.shape) or not all(
        1 <= each.lowerBound <= size <= each.upperBound
        for each, size in zip(ranges, array.shape, strict=True)
    ):
        yield "needs a range for each axis that starts at 1 or more, has an end, and holds the default size"


def _state_faults(feature: Any, declared: Any) -> Iterator[str]:
    tensor, array = declared.stateType.wrappedType.tensorType, feature.stateType.arrayType
    if _type_name(tensor) != "FLOAT16" or array.dataType != array.FLOAT16:
        yield "must be float16"
    if not array.shape or _sizes(tensor) != list(array.shape):
        yield "must have one fixed shape, in the program and in its description"


def _name_faults(block: Any, ports: Any, outer: set[str]) -> Iterator[str]:
    visible = set(outer)

    def define(names: list[str]) -> Iterator[str]:
        for name in names:
            if not _IDENTIFIER.fullmatch(name) or _KEYWORD.fullmatch(name):
                yield f"{quoted(name)} cannot be a name"
            elif name in visible:
                yield f"{quoted(name)} is defined twice"
            visible.add(name)

    yield from define([port.name for port in ports])
    for operation in block.operations:
        used = [each.name for given in operation.inputs.values() for each in given.arguments if each.name]
        yield from (f"{quoted(name)} is used outside its block" for name in used if name not in visible)
        for inner in operation.blocks:
            yield from _name_faults(inner, inner.inputs, visible)
        yield from define([port.name for port in operation.outputs])


def _value_faults(declared: Any, operation: Any) -> Iterator[str]:
    tensor = declared.tensorType
    if tensor.rank > _MOST_AXES:
        yield f"has {tensor.rank} axes, and the limit is {_MOST_AXES}"
    if _type_name(tensor) in ("INT64", "UINT64", "FLOAT64"):
        yield "has a type of 64 bits"
    if operation.type == "instance_norm" and tensor.rank not in (3, 4):
        yield "must have 3 or 4 axes"
    if operation.type == "const":
        value = operation.attributes["val"]
        if value.type != declared:
            yield "is not declared with the type of its value"
        if value.HasField("blobFileValue") and not value.blobFileValue.fileName.startswith(
            "@model_path/weights/"
        ):
            yield "has its value outside the package's weights"


def _inference_faults(declared: Any, inferred: Any) -> Iterator[str]:
    """The loader compares only the sizes that both know, and lets any tensor be declared a scalar."""
    types = importlib.import_module("coremltools.converters.mil.mil.types")
    if declared.HasField("tensorType"):
        tensor = declared.tensorType
        if tensor.rank != inferred.rank or types.PROTO_TO_BUILTIN_TYPE[tensor.dataType] != inferred.dtype:
            yield f"is declared {_type_name(tensor).lower()}{_sizes(tensor)}, but is {inferred.shape_str()}"


def _parameter_faults(operation: Any, rebuilt: Any) -> Iterator[str]:
    if operation.blocks or operation.type == "read_state" or operation.type.startswith("constexpr_"):
        return
    for name, default in rebuilt.default_inputs().items():
        if default is not None and name not in operation.inputs:
            yield f"lacks the parameter {name}, for which only coremltools has a default"
    for name, value in rebuilt.inputs.items():
        if rebuilt.input_spec.input_types[name].const and not _is_constant(value):
            yield f"needs a constant for {name}"


def _is_constant(value: Any) -> bool:
    return value.op is not None and bool(value.op.op_type.startswith("const"))
