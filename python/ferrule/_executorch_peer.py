"""ExecuTorch's own runtime: on a .pte file as it is, and on any other source after lowering it to XNNPACK."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ferrule import _executorch
from ferrule._arguments import Model, quoted
from ferrule._native import Error
from ferrule._peer import PeerInput, import_engine
from ferrule._source_method import Format
from ferrule._torch_peer import MUTATED, TorchPeer
from ferrule._torch_source import (
    as_call,
    as_tensor,
    exported_program,
    flat_arguments,
    is_translated,
    torch_module,
    with_own_buffers,
)


def _in_order(tensor: Any, order: Sequence[int]) -> Any:
    """ExecuTorch takes a tensor's memory as it lies."""
    return tensor.permute(*order).contiguous().permute(*sorted(range(len(order)), key=order.__getitem__))


class ExecuTorch(TorchPeer):
    """It does not show the state that a file holds, so only what that does to the outputs is compared."""

    name, title, formats = "executorch", "ExecuTorch", tuple(Format)

    def _load(self, model: Model, threads: int, optimize: bool) -> dict[str, PeerInput]:
        trial = self._trial
        self._runtime, self.version = _executorch.runtime(threads), _executorch.version()
        inputs = self._name_ports(is_translated(trial) and trial.source.format is not Format.PTE)
        if inner := [name for name in self._outputs if name not in self._output_names]:
            raise Error(f"executorch cannot show the inner value {quoted(inner[0])}")
        if given := trial.samples.given_state().keys() & set(trial.source.states):
            raise Error(f"executorch cannot start from a given value of {quoted(min(given))}")
        self._method = model.entry or "forward"
        self._weights: bytes | None = None
        self._module: Any = None
        self._program: Any = None
        self._literals: dict[int, Any] = {}
        self._orders: dict[int, Sequence[int]] = {}
        if trial.source.format is Format.PTE:
            self._read(model)
        else:
            self._lower()
        return inputs

    def _read(self, model: Model) -> None:
        self._data = model.data if model.path is None else Path(os.fsdecode(model.path)).read_bytes()
        files = [Path(os.fsdecode(each)) for each in self._trial.options.weights]
        if not files and model.path is not None:
            files = sorted(Path(os.fsdecode(model.path)).parent.glob("*.ptd"))
        if len(files) > 1:
            raise Error("executorch takes one .ptd file from Python: name it with --weights or weights=")
        self._weights = files[0].read_bytes() if files else None
        self._open()
        count = self._module.method_meta(self._method).num_inputs()
        shapes = [shape for _, shape in self._trial.source.inputs.values()]
        if count == len(shapes) and all(len(shape) < 4 for shape in shapes):
            return
        method = _executorch.method_in(self._data, self._method)
        for place, value in enumerate(method.values[index].val for index in method.inputs):
            if not hasattr(value, "dim_order"):
                self._literals[place] = next(iter(vars(value).values()), None)
            elif list(value.dim_order) != sorted(value.dim_order):
                self._orders[place] = list(value.dim_order)

    def _lower(self) -> None:
        """At the trial's own shapes, which is ExecuTorch at its best."""
        trial = self._trial
        self._method, self._program = "forward", exported_program(trial)
        whose = "Ferrule's own translation of the model" if is_translated(trial) else "the model"
        self.caveat = f" (on {whose}, lowered to XNNPACK)"
        feeds = trial.samples.inputs(0) | trial.first_state() | trial.options.constants
        args, kwargs = as_call(self._program, flat_arguments(self._program, self._input_names, feeds))
        with _executorch.quietly():
            xnnpack = import_engine("executorch.backends.xnnpack.partition.xnnpack_partitioner")
            module = with_own_buffers(self._program.module(), trial.source.states)
            fixed = torch_module().export.export(module, args, kwargs)
            self._data = bytes(_executorch.lowered(fixed, xnnpack.XnnpackPartitioner()).buffer)

    def _open(self) -> None:
        self._module = self._runtime._load_for_executorch_from_buffer(self._data, self._weights)

    def reset(self) -> None:
        super().reset()
        if self._module is None or self._trial.source.states:
            self._open()

    def _infer(self) -> Sequence[Any]:
        if self._program is not None:
            arguments = flat_arguments(self._program, self._input_names, self._feeds)
        else:
            arguments = [as_tensor(self._feeds[name]) for name in self._input_names]
            for place, value in self._literals.items():
                arguments.insert(place, value)
            for place, order in self._orders.items():
                arguments[place] = _in_order(arguments[place], order)
        # The outputs lie in its arena, and state that is fed back must outlast the next call's inputs.
        results = self._module.run_method(self._method, arguments, bool(self._state_inputs))
        results = [each for each in results if each is not None]
        names = self._output_names
        if not is_translated(self._trial):
            # It returns the inputs that it changes first, where Ferrule has them last.
            names = sorted(names, key=lambda name: not name.endswith(MUTATED))
        values = dict(zip(names, results, strict=True))
        return [values[name] for name in self._outputs]
