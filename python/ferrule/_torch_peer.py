"""PyTorch in eager mode: the user's own module where there is one, else the exported graph, node by node."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from ferrule._arguments import Array, Model, quoted
from ferrule._native import Error
from ferrule._peer import Peer, PeerInput, import_engine
from ferrule._source_method import Format
from ferrule._torch_source import (
    as_array,
    as_call,
    as_tensor,
    exported_program,
    flat_arguments,
    is_translated,
    torch_module,
    user_inputs,
    with_own_buffers,
)
from ferrule._trial import Trial

MUTATED = ".mutated"


def _is_value(result: object) -> bool:
    return result is not None and not isinstance(result, str)


class TorchPeer(Peer):
    """What the engines that take torch's tensors have in common."""

    def _as_array(self, value: Any) -> Array:
        return as_array(value)

    def feed(self, inputs: Mapping[str, Array]) -> None:
        super().feed({name: as_tensor(value) for name, value in inputs.items()})

    def _name_ports(self, takes_translation: bool) -> dict[str, PeerInput]:
        """Sets the names of what the engine takes and gives, in its order."""
        trial, source = self._trial, self._trial.source
        self._input_names, self._output_names = list(source.inputs), source.outputs
        if takes_translation:
            self._input_names = [name for name in source.inputs if name not in trial.options.constants]
            self._output_names = self._outputs
        elif replaced := sorted(trial.options.constants.keys() & source.settable - source.inputs.keys()):
            raise Error(f"{self.name} cannot replace the model's own tensor {quoted(replaced[0])}")
        return {name: PeerInput(*source.inputs[name]) for name in self._input_names}


class _Module:
    def __init__(self, module: Any, program: Any, states: Sequence[str]) -> None:
        self._module, self._program, self._states = with_own_buffers(module, states), program, states
        self._leaves = torch_module().utils._pytree.tree_leaves

    def held(self) -> dict[str, Any]:
        """Looked up each time, since a module may assign to a buffer as well as change it."""
        paths = {name: name.removeprefix("self.").split(".") for name in self._states}
        return {name: functools.reduce(getattr, path, self._module) for name, path in paths.items()}

    def __call__(self, flat: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The results, and any other values by name."""
        args, kwargs = as_call(self._program, flat)
        return self._leaves(self._module(*args, **kwargs)), {}


class _Graph:
    def __init__(self, program: Any, states: Sequence[str], inner: Sequence[str]) -> None:
        self._signature, self._inner = program.graph_signature, inner
        self._module = _with_more_outputs(program.graph_module, inner) if inner else program.graph_module
        self._held: dict[str, Any] = {}
        self._arguments: list[Any] = []
        tensors = {**program.state_dict, **program.constants}
        by_target = {name.removeprefix("self."): name for name in states}
        for spec in self._signature.input_specs:
            value = None if spec.kind.name == "USER_INPUT" else tensors[spec.target]
            if value is not None and spec.target in by_target:
                value = self._held[by_target[spec.target]] = value.detach().clone()
            self._arguments.append(value)
        self._places = [i for i, value in enumerate(self._arguments) if value is None]
        self._by_target = {
            spec.target or spec.arg.name: i for i, spec in enumerate(self._signature.input_specs)
        }

    def held(self) -> dict[str, Any]:
        return self._held

    def __call__(self, flat: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        for place, value in zip(self._places, flat, strict=True):
            self._arguments[place] = value
        values = self._module.forward(*self._arguments)
        specs = self._signature.output_specs
        results, changes = [], []
        for spec, value in zip(specs, values, strict=False):
            if spec.kind.name.endswith("MUTATION"):
                changes.append((self._arguments[self._by_target[spec.target]], value.clone()))
            else:
                results.append(value)
        if changes:
            # A result may be the buffer as it was before the call.
            results = [value.clone() if hasattr(value, "clone") else value for value in results]
        for changed, value in changes:
            changed.copy_(value)
        return results, dict(zip(self._inner, values[len(specs) :], strict=True))


def _with_more_outputs(module: Any, names: Sequence[str]) -> Any:
    graph = copy.deepcopy(module.graph)
    nodes = {node.name: node for node in graph.nodes}
    if missing := [name for name in names if name not in nodes]:
        raise Error(f"torch has no value {quoted(missing[0])}")
    output = graph.output_node()
    output.args = ((*output.args[0], *(nodes[name] for name in names)),)
    return torch_module().fx.GraphModule(module, graph)


def _graph_holds(trial: Trial) -> list[str]:
    """The states that stay inside the exported program."""
    held = {port["name"] for port in trial.source_states}
    return [name for name in trial.source.states if name in held or not is_translated(trial)]


class TorchEager(TorchPeer):
    name, title, formats = "torch", "PyTorch", tuple(Format)
    device: ClassVar[str] = "cpu"

    def _load(self, model: Model, threads: int, optimize: bool) -> dict[str, PeerInput]:
        self._torch, self._threads = torch_module(), threads
        self.version = self._torch.__version__.partition("+")[0]
        if is_translated(self._trial):
            self.caveat = " (on Ferrule's own translation of the model)"
        inputs = self._name_ports(is_translated(self._trial))
        self._device = getattr(self._torch, self.device)
        if not self._device.is_available():
            raise Error(f"PyTorch {self.version} finds no {self.device} device on this machine")
        self._program = exported_program(self._trial)
        states = _graph_holds(self._trial)
        self._changed_inputs = [name for name in self._input_names if name + MUTATED in self._output_names]
        known = {*self._output_names, *(name + MUTATED for name in states)}
        inner = [name for name in self._outputs if name not in known]
        module = None if model.torch_source is None or inner else model.torch_source.module
        if self.device != "cpu":
            move = import_engine("torch.export.passes").move_to_device_pass
            self._program = move(copy.deepcopy(self._program), self.device)
            module = None if module is None else copy.deepcopy(module).to(self.device)
        self._run = (
            _Graph(self._program, states, inner) if module is None else _Module(module, self._program, states)
        )
        given = self._trial.samples.given_state()
        self._first_held = {
            name: as_tensor(given[name]) if name in given else value.detach().clone()
            for name, value in self._run.held().items()
        }
        arguments = [each for each in user_inputs(self._program) if not hasattr(each, "value")]
        if len(arguments) != len(self._input_names):
            raise Error(f"torch finds {len(arguments)} inputs where Ferrule finds {len(self._input_names)}")
        return inputs

    def feed(self, inputs: Mapping[str, Array]) -> None:
        """The transfer to the device is not part of a timed call."""
        super().feed({name: as_tensor(value).to(self.device) for name, value in inputs.items()})

    def reset(self) -> None:
        super().reset()
        self.feed(self._feeds)
        self._torch.set_num_threads(self._threads)
        with self._torch.inference_mode():
            for name, value in self._run.held().items():
                value.copy_(self._first_held[name])

    @property
    def state(self) -> dict[str, Array]:
        return super().state | {name: as_array(value) for name, value in self._run.held().items()}

    def _infer(self) -> Sequence[Any]:
        feeds = self._feeds | {name: as_tensor(self._feeds[name]).clone() for name in self._changed_inputs}
        with self._torch.inference_mode():
            results, values = self._run(flat_arguments(self._program, self._input_names, feeds))
        self._device.synchronize()
        values |= zip(self._output_names, filter(_is_value, results), strict=False)
        if not is_translated(self._trial):
            values |= {name + MUTATED: feeds[name] for name in self._changed_inputs}
        if any(name not in values for name in self._outputs):
            values |= {name + MUTATED: value for name, value in self._run.held().items()}
        return [values[name] for name in self._outputs]


class TorchOnCuda(TorchEager):
    name, device = "torch:cuda", "cuda"


class TorchOnMps(TorchEager):
    name, device = "torch:mps", "mps"
