"""Writes the calls of a check for `ferrule run --expect`. docs/command-line.md has the layout."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping

import numpy as np

from ferrule._arguments import Array
from ferrule._native import printable, write_file
from ferrule._peer import Peer
from ferrule._trial import Trial

_VERSION = 1


def _keyed(call: int, role: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    # An engine may write its next results over these.
    return {f"{call}/{role}/{printable(name)}": np.array(array, order="C") for name, array in arrays.items()}


def _calls(trial: Trial, reference: Peer, calls: int, threads: int) -> dict[str, Array]:
    arrays = _keyed(0, "state", trial.samples.given_state())
    own_states = {port["name"] for port in trial.signature["state"]}
    # The reference takes no blocks, so a stream's outputs are the program's own, which the check has passed.
    instance = trial.instance(threads) if trial.is_streamed else None
    reference.reset()
    for call in range(1, calls + 1):
        inputs = trial.samples.inputs(call - 1)
        arrays |= _keyed(call, "input", inputs)
        outputs = reference.run(inputs) if instance is None else instance.run(inputs)
        arrays |= _keyed(call, "output", {name: outputs[name] for name in trial.output_names})
        if instance is None:
            state = {name: value for name, value in reference.state.items() if name in own_states}
            arrays |= _keyed(call, "state", state)
    return arrays


def write_record(
    path: bytes,
    trial: Trial,
    reference: Peer,
    calls: int,
    threads: int,
    tolerance: float,
    least_cosine: float | None,
) -> None:
    arrays = {
        "version": np.array(_VERSION),
        "method": np.frombuffer(trial.signature["name"].encode(errors="surrogateescape"), np.uint8),
        "calls": np.array(calls),
        "tolerance": np.array(tolerance, np.float64),
    }
    if least_cosine is not None:
        arrays["least_cosine"] = np.array(least_cosine)
    file = io.BytesIO()
    # Unlike np.savez, this gives the same bytes on another day.
    with zipfile.ZipFile(file, "w") as archive:
        for key, array in (arrays | _calls(trial, reference, calls, threads)).items():
            with archive.open(
                zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=array.nbytes >= 2**30
            ) as member:
                np.save(member, array, allow_pickle=False)
    write_file(path, file.getvalue())
