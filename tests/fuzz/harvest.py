"""A pytest plug-in that keeps each small model that the tests compile, and its program, as a seed."""

import contextlib
import hashlib
import io
import json
import os
import zipfile
from pathlib import Path

import pytest

from ferrule import _native

CORPUS = Path(__file__).resolve().parents[2] / "build" / "corpus"
MOST_BYTES = 32_000


def keep(parser, data):
    if len(data) <= MOST_BYTES:
        (CORPUS / parser).mkdir(parents=True, exist_ok=True)
        (CORPUS / parser / hashlib.sha1(data).hexdigest()).write_bytes(data)


def _entry(name, data):
    """As pt2.cpp takes it."""
    if name.endswith(".json"):
        return json.loads(data)
    return data.decode() if name.startswith("archive_") else len(data)


def keep_archive(data):
    with contextlib.suppress(Exception):
        archive = zipfile.ZipFile(io.BytesIO(data))
        entries = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
        entries = {name: _entry(name, each) for name, each in entries.items()}
        for model in (each for name, each in entries.items() if name.startswith("models/")):
            for node in model["graph_module"]["graph"]["nodes"]:
                node["metadata"] = {}
        keep("pt2", json.dumps(entries, separators=(",", ":")).encode())


def keep_source(model):
    if model.torch_source is not None:
        import torch

        with contextlib.suppress(Exception):
            torch.export.save(model.torch_source.program, file := io.BytesIO())
            keep_archive(file.getvalue())
        return
    is_small_file = model.path and os.path.isfile(model.path) and os.path.getsize(model.path) <= MOST_BYTES
    data = Path(os.fsdecode(model.path)).read_bytes() if is_small_file else model.data
    if data.startswith(b"PK"):
        keep("pt2", data)
        keep_archive(data)
    elif data:
        keep("pte" if data[4:8] == b"ET12" else "onnx", data)


@pytest.fixture(autouse=True, scope="session")
def harvest():
    compile_models = _native.compile

    def keeping(models, *arguments):
        for model in models:
            keep_source(model)
        program, warnings = compile_models(models, *arguments)
        keep("fer", program.to_bytes())
        return program, warnings

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_native, "compile", keeping)
        yield
