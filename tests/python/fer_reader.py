"""Reads .fer files as docs/format.md describes them, with `flatc` and xxHash and none of Ferrule's code."""

import ctypes
import ctypes.util
import json
import re
import struct
import tempfile
from collections import namedtuple
from pathlib import Path

from support import ROOT, run_program

FORMAT = ROOT / "src" / "format"
XNNPACK_SCHEMA = ROOT / "src" / "backends" / "xnnpack" / "xnnpack.fbs"

HEADER = struct.Struct("<8sIIQQQQQQ")
Header = namedtuple(
    "Header",
    "magic version zero metadata_checksum metadata_bytes weights_offset weights_bytes weights_checksum pad",
)


def checksum(data):
    function = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits
    function.argtypes, function.restype = (ctypes.c_char_p, ctypes.c_size_t), ctypes.c_uint64
    return function(bytes(data), len(data))


def flatc(schema, name, contents, *flags):
    """Converts a file of that name between JSON and binary."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, name)
        source.write_bytes(contents)
        files = ["--", source] if "--json" in flags else [source]
        run_program("flatc", *flags, "-I", FORMAT, "-o", f"{folder}/out", schema, *files)
        (result,) = Path(folder, "out").iterdir()
        return result.read_bytes()


def decoded(schema, data, *flags):
    text = flatc(schema, "in.bin", data, "--json", "--strict-json", "--defaults-json", "--raw-binary", *flags)
    # flatc spells these as C does.
    return json.loads(re.sub(rb"(: -?)inf\b", rb"\1Infinity", text).replace(b": nan", b": NaN"))


class File:
    def __init__(self, data):
        self.data = data
        self.header = Header(*HEADER.unpack_from(data))
        self.metadata = data[HEADER.size :][: self.header.metadata_bytes]
        self.weights = data[self.header.weights_offset :][: self.header.weights_bytes]
        self.program = decoded(FORMAT / "program.fbs", self.metadata)

    def forms(self):
        """Its methods, with their fallbacks and packed forms."""
        methods = self.program["methods"]
        return methods + [each[form] for each in methods for form in ("fallback", "packed") if form in each]

    def weight(self, index):
        entry = self.program["weights"][index]
        return self.weights[entry["offset"] :][: entry["bytes"]]

    def blobs(self, backend):
        delegates = [each for method in self.forms() for each in method["delegates"]]
        return [self.weight(each["blob"]) for each in delegates if each["backend"] == backend]

    def with_metadata(self, metadata):
        """The bytes of a sound file that has these weights."""
        padded = metadata + bytes(-len(metadata) % 64)
        header = self.header._replace(metadata_bytes=len(metadata), weights_offset=HEADER.size + len(padded))
        header = header._replace(metadata_checksum=checksum(HEADER.pack(*header)[24:] + padded))
        return HEADER.pack(*header) + padded + self.weights


def names_in(source, kind):
    """The members of an enum or a union, in a schema or a header, in the order of their numbers."""
    text = re.sub(r"//.*|/\*.*?\*/", "", source.read_text())
    body = re.search(rf"(?:enum|enum class|union) {kind}\b[^{{]*{{(.*?)}}", text, re.DOTALL)[1]
    return [name for name in re.findall(r"[A-Za-z]\w*", body) if name != "kCount"]
