"""Writes .pte files without ExecuTorch, for what its exporter no longer or never writes."""

import json
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np

SCHEMAS = Path(__file__).parents[2] / "src" / "executorch"
SCALAR_TYPES = {"uint8": 0, "int8": 1, "int32": 3, "int64": 4, "float32": 6, "bool": 11}
NO_VALUE = 2**32 - 1


def flatbuffer(schema, root):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "root.json"
        source.write_text(json.dumps(root))
        subprocess.run(["flatc", "--binary", "-o", folder, SCHEMAS / schema, source], check=True)
        return source.with_suffix(".bin").read_bytes()


def padded(data, multiple=16):
    return data + bytes(-len(data) % multiple)


def with_header(table, header):
    return (
        struct.pack("<I", struct.unpack_from("<I", table)[0] + len(header)) + table[4:8] + header + table[8:]
    )


class Id(int):
    """Indexes a method's values."""


class Method:
    def __init__(self, name="forward"):
        self.name = name
        self.values, self.inputs, self.outputs, self.instructions = [], [], [], []
        self.operators, self.constants, self.blobs = [], [], []
        self.arena = 0

    def add(self, kind, **fields):
        self.values.append({"value_type": kind, "value": fields})
        return Id(len(self.values) - 1)

    def fields(self, value):
        return self.values[value]["value"]

    def value(self, given):
        """An Id stays, and anything else becomes a new value."""
        if isinstance(given, Id):
            return given
        if isinstance(given, np.ndarray):
            constant = self.unplanned(given.shape, given.dtype.name)
            self.constants.append((self.fields(constant), given.tobytes()))
            return constant
        if isinstance(given, list):
            return self.add("IntList", items=[self.value(item) for item in given])
        if given is None:
            return self.add("Null")
        return self.add({bool: "Bool", int: "Int", float: "Double", str: "String"}[type(given)], value=given)

    def unplanned(self, shape, dtype="float32", dynamic=False):
        fields = {"scalar_type": SCALAR_TYPES[dtype], "dynamism": int(dynamic)}
        return self.add("Tensor", sizes=list(shape), dim_order=list(range(len(shape))), **fields)

    def tensor(self, shape, dtype="float32", dynamic=False, at=None):
        tensor = self.unplanned(shape, dtype, dynamic)
        self.fields(tensor)["allocation"] = {"arena": 1, "offset_low": self.arena if at is None else at}
        self.arena += len(padded(np.zeros(shape, dtype).tobytes()))
        return tensor

    def input(self, *arguments, **keywords):
        self.inputs.append(self.tensor(*arguments, **keywords))
        return self.inputs[-1]

    def emit(self, kind, **fields):
        self.instructions.append({"instruction_type": kind, "instruction": fields})
        return fields

    def call(self, operator, *arguments):
        name, _, overload = operator.partition(".")
        self.operators.append({"name": name if "::" in name else f"aten::{name}", "overload": overload})
        arguments = [self.value(argument) for argument in arguments]
        self.emit("KernelCall", operator_index=len(self.operators) - 1, arguments=arguments)
        return arguments[-1]

    def out(self, operator, *arguments):
        """For an out variant, whose last argument is also what it returns."""
        return self.call(operator, *arguments, arguments[-1])

    def prim(self, name, *arguments):
        return self.call(f"executorch_prim::{name}.Scalar", *arguments)

    def copy(self, source, destination):
        return self.call("copy_", destination, source, False, destination)

    def copy_row(self, rows, row, index):
        self.call("executorch_prim::et_copy_index.tensor", rows, row, index)

    def move(self, source, destination):
        self.emit("Move", source=self.value(source), destination=destination)

    def here(self):
        return len(self.instructions)

    def jump_unless(self, condition, destination=0):
        return self.emit("JumpIfFalse", condition=self.value(condition), destination=destination)

    def land(self, *jumps):
        for jump in jumps:
            jump["destination"] = self.here()

    def delegate(self, backend, blob, *arguments):
        self.blobs.append((backend, blob))
        self.emit("DelegateCall", delegate_index=len(self.blobs) - 1, arguments=list(arguments))

    def returning(self, *outputs):
        self.outputs = [self.value(output) for output in outputs]
        return self


def program(*methods, version=0):
    """The file's bytes, with its constants in a segment and its blobs inline."""
    data, offsets, blobs, tables = b"", [0], [], []
    for method in methods:
        for fields, constant in method.constants:
            fields["data_index"] = len(offsets)
            offsets.append(len(data))
            data += padded(constant)
        delegates = []
        for backend, blob in method.blobs:
            delegates.append({"backend": backend, "blob": {"index": len(blobs)}, "compile_specs": []})
            blobs.append({"bytes": list(blob)})
        lists = {key: getattr(method, key) for key in ("name", "values", "inputs", "outputs", "operators")}
        chain = {"inputs": [], "outputs": [], "instructions": method.instructions}
        trees = {"inputs": "", "outputs": ""}
        tables.append(
            lists
            | {"trees": trees, "chains": [chain], "delegates": delegates, "arena_sizes": [0, method.arena]}
        )
    root = {"version": version, "methods": tables, "inline_blobs": blobs}
    root |= {"segments": [{"size": len(data)}], "constants": {"offsets": offsets}}
    table = padded(flatbuffer("program.fbs", root))
    end = len(table) + 32
    return with_header(table, struct.pack("<4sIQQQ", b"eh00", 32, end, end, len(data))) + data


def data_file(**arrays):
    """The bytes of a .ptd file."""
    data, segments, entries = b"", [], []
    for key, array in arrays.items():
        layout = {"scalar_type": SCALAR_TYPES[array.dtype.name], "sizes": list(array.shape)}
        entries.append({"key": key, "segment": len(segments), "layout": layout})
        segments.append({"offset": len(data), "size": array.nbytes})
        data += padded(array.tobytes())
    table = padded(flatbuffer("data.fbs", {"segments": segments, "entries": entries}))
    header = struct.pack("<4sIQQQQ", b"FH01", 40, 56, len(table) - 8, len(table) + 48, len(data))
    return with_header(table, padded(header)) + data


class Blob:
    """An XNNPACK graph. Its inputs and outputs take the call's arguments in turn."""

    def __init__(self):
        self.values, self.nodes, self.constants = [], [], [b""]
        self.arguments = 0

    def value(self, shape, kind="Float32", flags=0, quantisation=None, **fields):
        tensor = {
            "type": kind,
            "rank": len(shape),
            "dims": list(shape),
            "id": len(self.values),
            "flags": flags,
        }
        tensor |= fields | {"argument": self.arguments if flags else NO_VALUE}
        self.arguments += bool(flags)
        value = {"value_type": "Tensor", "value": tensor}
        if quantisation:
            wrapped = {
                "tensor": tensor,
                "quantisation_type": quantisation[0],
                "quantisation": quantisation[1],
            }
            value = {"value_type": "QuantisedTensor", "value": wrapped}
        self.values.append(value)
        return tensor["id"]

    def constant(self, array, shape=None, **fields):
        self.constants.append(array.tobytes())
        return self.value(shape or array.shape, constant=len(self.constants) - 1, **fields)

    def node(self, kind, **fields):
        self.nodes.append({"node_type": kind, "node": fields})

    def to_bytes(self, has_header=True):
        root = {"nodes": self.nodes, "values": self.values, "argument_count": self.arguments}
        if not has_header:
            table = flatbuffer(
                "xnnpack.fbs", root | {"inline_constants": [{"bytes": list(c)} for c in self.constants]}
            )
            return table[:4] + b"XN00" + table[8:]
        data, places = b"", []
        for constant in self.constants:
            places.append({"offset": len(data), "size": len(constant)})
            data += padded(constant)
        table = padded(flatbuffer("xnnpack.fbs", root | {"constants": places}))
        header = struct.pack("<I4sHIIIQ", 0, b"XH00", 30, 32, len(table), 32 + len(table), len(data))
        return padded(header) + table + data
