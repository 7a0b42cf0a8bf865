"""The verbs that the native command hands over, because they need another engine.

The command has parsed the flags and read the arrays. Its arguments are the paths of the model, of what is
made from it, and of a trace or a record to write; the last two may be empty. Standard input has a line of
JSON, then the arrays.
"""

from __future__ import annotations

import json
import math
import os
import sys
import warnings
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ferrule._arguments import Array, Description, as_delegate_settings, as_dtype
from ferrule._bench import bench_trial, open_with_export
from ferrule._check import check
from ferrule._export import export
from ferrule._native import Error, fallback_warning, version
from ferrule._trial import NamedInputs, Trial, open_trial


def _read_array(header: dict[str, Any]) -> Array:
    dtype = as_dtype(header["dtype"])
    data = sys.stdin.buffer.read(math.prod(header["shape"]) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(header["shape"])


def _tell(kind: str, message: object) -> None:
    if message:
        print(f"{kind}: {message}", file=sys.stderr)


def _run(request: dict[str, Any], model: str, file: str | None, by_product: str | None) -> int:
    if request["version"] != version:
        raise Error(
            f"the command is Ferrule {request['version']}, but {sys.executable} has Ferrule {version}"
        )
    inputs = NamedInputs((header["name"], _read_array(header)) for header in request["inputs"])
    constants = {header["name"]: _read_array(header) for header in request["constants"]}
    description = Description(request["options"], constants=constants)
    options = {keyword: description[keyword] for keyword in request["typed"]}
    options["description"] = description
    method, seed, settings = request["method"], request["seed"], request["settings"]

    if request["must_export"]:
        assert file is not None
        print(export(model, file, method=method, **options), flush=True)
    if request["only_export"]:
        return 0

    if request["verb"] == "check":
        settings |= request["delegates"]
        result = check(
            model, file, inputs=inputs, method=method, seed=seed, record=by_product, **settings, **options
        )
        _tell("note", result.note)
        print(result, flush=True)
        if not result:
            unrecorded = "" if by_product is None else ", so no record was saved"
            _tell("error", f"the program does not agree with the reference{unrecorded}")
        return 0 if result else 1

    as_json, delegates = settings.pop("json"), as_delegate_settings(**request["delegates"])
    threads = settings["threads"]

    def opener(keywords: dict[str, Any]) -> AbstractContextManager[Trial]:
        return open_trial(model, None, method, inputs, seed, keywords, delegates, threads)

    with open_with_export(opener, model, file, options, inputs, threads) as (trial, engine):
        _tell("note", trial.note)
        report, text = bench_trial(
            trial, engine, trace=by_product, calls=settings.pop("calls", None), **settings
        )
    if report["fallback_reason"] is not None:
        _tell("warning", fallback_warning(report["fallback_reason"]))
    for name, reason in report["skipped"].items():
        _tell(f"skipped {name}", reason)
    print(json.dumps(report, indent=2) if as_json else text.rstrip("\n"), flush=True)
    return 0


def main() -> int:
    warnings.showwarning = lambda message, *_: _tell("warning", message)
    try:
        return _run(
            json.loads(sys.stdin.buffer.readline()), sys.argv[1], sys.argv[2] or None, sys.argv[3] or None
        )
    except Error as error:
        _tell("error", error)
    except OSError as error:
        _tell("error", f"cannot write the results: {error.strerror}")
        # Python would try again at exit, and complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 1
