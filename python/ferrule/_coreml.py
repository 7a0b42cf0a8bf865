"""Checks and runs Core ML packages through coremltools, which is imported only when it is needed."""

from __future__ import annotations

import logging
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ferrule._arguments import Array, Path, quoted
from ferrule._coreml_rules import FEATURE_TYPES, faults_of, operations_of
from ferrule._native import Error, printable
from ferrule._peer import blamed_on, import_engine

_SYSTEMS = {6: "iOS 15, macOS 12", 7: "iOS 16, macOS 13", 8: "iOS 17, macOS 14", 9: "iOS 18, macOS 15"}
_MOST_FAULTS_SHOWN = 20


@contextmanager
def _quietly() -> Iterator[None]:
    """coremltools warns of each optional package and native library that it lacks."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _coremltools(module: str = "") -> Any:
    with _quietly():
        return import_engine(f"coremltools{module}")


@contextmanager
def _opened(path: Path, **settings: Any) -> Iterator[Any]:
    """An MLModel of a copy, since coremltools rewrites the manifest of a package that it opens."""
    coremltools, name = _coremltools(), printable(os.fsdecode(path))
    if not os.path.isfile(os.path.join(os.fsdecode(path), "Manifest.json")):
        raise Error(f"{name} is not a Core ML package, which is a folder with a Manifest.json")
    with tempfile.TemporaryDirectory() as folder, blamed_on(f"{name}: coremltools refuses it"), _quietly():
        copy = shutil.copytree(os.fsdecode(path), os.path.join(folder, "model.mlpackage"), symlinks=True)
        yield coremltools.models.MLModel(copy, **settings)


def validate(path: Path) -> str:
    """Rebuilds the package's program with coremltools' type checks, and describes it. Nothing is run."""
    loader = _coremltools(".converters.mil.frontend.milproto.load")
    with _opened(path, skip_model_load=True) as model:
        spec = model.get_spec()
        program = loader.load(spec, spec.specificationVersion, model.weights_dir or "")
        faults = list(faults_of(spec, program))
    if faults:
        lines = [f"{printable(os.fsdecode(path))}: Core ML would refuse it", *faults[:_MOST_FAULTS_SHOWN]]
        if len(faults) > _MOST_FAULTS_SHOWN:
            lines.append(f"and {len(faults) - _MOST_FAULTS_SHOWN} more")
        raise Error("\n  ".join(lines))
    function, version = spec.mlProgram.functions["main"], spec.specificationVersion
    count = sum(
        each.type != "const" for each in operations_of(function.block_specializations[function.opset])
    )
    system = _SYSTEMS.get(version, f"specification {version}")
    return f"an ML Program of {count} operator{'s' * (count != 1)}, for {system} or later"


def can_run() -> bool:
    """Whether this is macOS, with a coremltools that reaches Core ML."""
    if os.uname().sysname != "Darwin":
        return False
    try:
        _coremltools(".libcoremlpython")
    except Error:
        return False
    return True


@dataclass(frozen=True)
class Port:
    """An input or output as the source model has it, and the feature that stands for it in the package."""

    name: str
    dtype: np.dtype[Any]
    is_scalar: bool
    feature: str
    feature_dtype: np.dtype[Any]

    @classmethod
    def of(cls, feature: Any, metadata: Mapping[str, str]) -> Port:
        """The keys are those of src/export/coreml/metadata.h."""
        array = feature.type.multiArrayType
        dtype = FEATURE_TYPES[array.ArrayDataType.Name(array.dataType)]
        return cls(
            name=metadata.get(f"ferrule.name.{feature.name}", feature.name),
            dtype=np.dtype(metadata.get(f"ferrule.dtype.{feature.name}", dtype)),
            is_scalar=metadata.get(f"ferrule.rank.{feature.name}") == "0",
            feature=feature.name,
            feature_dtype=np.dtype(dtype),
        )

    def to_feature(self, value: Array) -> Array:
        converted = np.ascontiguousarray(value, self.feature_dtype)
        if self.feature_dtype.kind == "i" and np.any(converted != value):
            raise Error(f"the input {quoted(self.name)} has a value that Core ML's int32 cannot hold")
        return converted

    def from_feature(self, value: Array) -> Array:
        converted = np.asarray(value, self.dtype)
        return converted.reshape(()) if self.is_scalar else converted


class Predictor:
    """Calls a package with the source model's names, types and order, and holds its Core ML state.

    Args:
        model: An MLModel, or anything else with its `get_spec`, `make_state` and `predict`.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        description = model.get_spec().description
        metadata = dict(description.metadata.userDefined)
        self.inputs = [Port.of(feature, metadata) for feature in description.input]
        self.outputs = [Port.of(feature, metadata) for feature in description.output]
        self.precision: str = metadata.get("ferrule.precision", "fp32")
        self.held_state: list[str] = []
        """The source's inputs that the package holds, and so does not take."""
        while (key := f"ferrule.state.{len(self.held_state)}") in metadata:
            self.held_state.append(metadata[key])
        self._has_state = len(description.state) > 0
        self.reset()

    @classmethod
    def load(cls, path: Path) -> Predictor:
        """In Core ML itself, which may use the CPU, the GPU and the Neural Engine."""
        if not can_run():
            raise Error("Core ML runs only on macOS, with coremltools installed")
        with _opened(path) as model:
            return cls(model)

    def reset(self) -> None:
        with blamed_on("Core ML cannot make the package's state"):
            self._state = self._model.make_state() if self._has_state else None

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if missing := [quoted(port.name) for port in self.inputs if port.name not in inputs]:
            raise Error(f"the package has inputs that were not given: {', '.join(missing)}")
        features = {port.feature: port.to_feature(inputs[port.name]) for port in self.inputs}
        with blamed_on("Core ML failed to run the package"):
            results = self._model.predict(features, self._state)
            return {port.name: port.from_feature(results[port.feature]) for port in self.outputs}
