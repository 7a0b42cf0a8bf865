"""An export, in the runtime that it was written for."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from ferrule import _coreml, _executorch
from ferrule._arguments import Array, quoted
from ferrule._native import Error, printable
from ferrule._peer import blamed_on
from ferrule._torch_source import as_array, as_tensor


class Engine(ABC):
    title: str
    tolerance: float | None = None
    """If its arithmetic needs another than the usual one."""
    obstacle: str | None = None
    """If this machine cannot run the export: why, and what was done in place of that."""
    input_count: int

    def largest_shape(self, index: int) -> Sequence[int] | None:
        return None

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> dict[str, Array]:
        """Both are in the export's order."""


class _InExecuTorch(Engine):
    def __init__(self, path: str, threads: int) -> None:
        self._data, self._runtime = Path(path).read_bytes(), _executorch.runtime(threads)
        self.title = f"ExecuTorch {_executorch.version()}"
        self._program = self._runtime._load_program_from_buffer(self._data)
        self._meta = self._program.method_meta("forward")
        self.input_count = self._meta.num_inputs()
        try:
            self.reset()
        except RuntimeError:
            wanted = {each.id for each in _executorch.method_in(self._data, "forward").delegates}
            missing = sorted(name for name in wanted if not self._runtime._is_available(name))
            if not missing:
                raise
            self.obstacle = (
                f"this build of {self.title} lacks {printable(', '.join(missing))}, "
                "so only the file's structure was verified"
            )

    def largest_shape(self, index: int) -> Sequence[int]:
        return list(self._meta.input_tensor_meta(index).sizes())

    def reset(self) -> None:
        self._method = self._program.load_method("forward")

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> dict[str, Array]:
        results = self._method.call([as_tensor(value) for value in inputs.values()], False)
        if len(results) != len(outputs):
            raise Error(f"the export gives {len(results)} outputs, where the model gives {len(outputs)}")
        return dict(zip(outputs, map(as_array, results), strict=True))


class _InCoreMl(Engine):
    title, tolerance = "Core ML", 2e-3

    def __init__(self, path: str) -> None:
        description = _coreml.validate(path)
        if _coreml.can_run():
            self._package = _coreml.Predictor.load(path)
            self.input_count = len(self._package.inputs)
        else:
            self.obstacle = f"Core ML runs only on macOS, so the package was only validated ({description})"

    def reset(self) -> None:
        self._package.reset()

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> dict[str, Array]:
        results = self._package.run(inputs)
        return {name: results[name] for name in outputs}


def is_package(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and Path(path).suffix == ".mlpackage"


def is_export(path: object) -> bool:
    return is_package(path) or (isinstance(path, str | os.PathLike) and Path(path).suffix == ".pte")


def open_engine(path: str | os.PathLike[str], threads: int) -> Engine:
    name = os.fspath(path)
    if not os.path.exists(name):
        raise Error(f"there is no export {quoted(name)}")
    with blamed_on(f"{printable(name)} cannot be loaded"):
        return _InCoreMl(name) if is_package(name) else _InExecuTorch(name, threads)
