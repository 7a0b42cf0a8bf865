"""Writes .pt2 archives by hand, in the form that torch.export.save gives them."""

import io
import json
import struct
import zipfile
import zlib

import numpy as np

FLOAT32 = 7
WEIGHT = np.arange(6, dtype=np.float32).reshape(2, 3)


def symbol(name):
    return f"Symbol('{name}', positive=True, integer=True)"


def sizes(*entries):
    return [
        {"as_int": size} if isinstance(size, int) else {"as_expr": {"expr_str": size, "hint": {"as_int": 4}}}
        for size in entries
    ]


def meta(shape, strides=None, offset=0, dtype=FLOAT32):
    if strides is None:
        strides = [
            step // 4 for step in np.empty([4 if isinstance(n, str) else n for n in shape], "f").strides
        ]
    return {
        "dtype": dtype,
        "sizes": sizes(*shape),
        "strides": sizes(*strides),
        "storage_offset": {"as_int": offset},
        "layout": 7,
    }


def tensor(name):
    return {"as_tensor": {"name": name}}


def node(name, target, **arguments):
    inputs = [{"name": key, "arg": value, "kind": 1} for key, value in arguments.items()]
    return {"name": name, "target": f"torch.ops.{target}", "inputs": inputs, "outputs": [tensor(name)]}


def tree(kind=None, context=None, children=()):
    return {"type": kind, "context": kind and json.dumps(context), "children_spec": list(children)}


def payload(path="weight_0", shape=(2, 3), **layout):
    return {"path_name": path, "is_param": True, "use_pickle": False, "tensor_meta": meta(shape, **layout)}


def model(shape=(2, 3), operator="aten.add.Tensor"):
    """Of `forward(self, x): return x + self.w`."""
    arguments = [tree("builtins.tuple", children=[tree()]), tree("builtins.dict", [])]
    call = {
        "in_spec": json.dumps([1, tree("builtins.tuple", children=arguments)]),
        "out_spec": json.dumps([1, tree()]),
        "forward_arg_names": ["x"],
    }
    return {
        "graph_module": {
            "graph": {
                "inputs": [tensor("p_w"), tensor("x")],
                "outputs": [tensor("y")],
                "nodes": [node("y", operator, self=tensor("x"), other=tensor("p_w"))],
                "tensor_values": {"p_w": meta((2, 3)), "x": meta(shape), "y": meta(shape)},
                "sym_int_values": {},
            },
            "signature": {
                "input_specs": [
                    {"parameter": {"arg": {"name": "p_w"}, "parameter_name": "w"}},
                    {"user_input": {"arg": tensor("x")}},
                ],
                "output_specs": [{"user_output": {"arg": tensor("y")}}],
            },
            "module_call_graph": [{"fqn": "", "signature": call}],
        },
        "range_constraints": {},
        "schema_version": {"major": 8, "minor": 20},
        "torch_version": "2.13.0",
        "guards_code": [],
    }


def files(program=None, weight=None, storage=WEIGHT, name="model"):
    return {
        "data/weights/weight_0": storage.tobytes(),
        f"data/weights/{name}_weights_config.json": {"config": {"w": weight or payload()}},
        f"data/constants/{name}_constants_config.json": {"config": {}},
        f"models/{name}.json": program or model(),
        "archive_format": b"pt2",
        "archive_version": b"0",
    }


def _as_bytes(contents):
    return contents if isinstance(contents, bytes) else json.dumps(contents).encode()


def zipped(entries, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, contents in entries.items():
            archive.writestr(zipfile.ZipInfo(f"any name/{name}"), _as_bytes(contents), compression)
    return buffer.getvalue()


def zipped_wide(entries):
    """With every size and offset in ZIP64's fields, which zipfile uses only past 2 GB."""
    body, directory, wide = b"", b"", 0xFFFFFFFF
    for short_name, contents in entries.items():
        name, data = f"archive/{short_name}".encode(), _as_bytes(contents)
        common = struct.pack("<5H3IH", 45, 0, 0, 0, 33, zlib.crc32(data), wide, wide, len(name))
        extra = struct.pack("<2H3Q", 1, 24, len(data), len(data), len(body))
        directory += b"PK\1\2\x2d\0" + common + struct.pack("<4H2I", 28, 0, 0, 0, 0, wide) + name + extra
        body += b"PK\3\4" + common + b"\x14\0" + name + b"\1\0\x10\0" + extra[4:20] + data
    count = len(entries)
    end = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, len(directory), len(body))
    end += struct.pack("<4sIQI", b"PK\6\7", 0, len(body) + len(directory), 1)
    return body + directory + end + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, count, count, wide, wide, 0)
