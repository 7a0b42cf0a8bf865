"""A trial's source and arrays, as torch has them."""

from __future__ import annotations

import copy
import importlib
import io
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ferrule._arguments import Array, Model, as_dtype, as_options
from ferrule._edge import translate
from ferrule._peer import import_engine
from ferrule._source_method import Format
from ferrule._trial import Trial


def torch_module() -> Any:
    return import_engine("torch")


def as_tensor(value: Any) -> Any:
    """A copy, since a model may change its inputs."""
    torch = torch_module()
    if isinstance(value, torch.Tensor):
        return value
    array = np.array(value, order="C")
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def as_array(value: Any) -> Array:
    """A copy of a tensor, or a Python number as Ferrule returns one."""
    torch = torch_module()
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    value = value.detach().cpu()
    if value.dtype == torch.bfloat16:
        return np.array(value.view(torch.int16).numpy()).view(as_dtype("bfloat16"))
    return np.array(value.numpy())


def _read_archive(model: Model) -> Any:
    torch_module()
    package = importlib.import_module("torch.export.pt2_archive._package")
    file = io.BytesIO(model.data) if model.path is None else os.fsdecode(model.path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        programs = package.load_pt2(file).exported_programs
    return programs[model.entry] if model.entry else programs.get("model") or next(iter(programs.values()))


def exported_program(trial: Trial) -> Any:
    """A source that is not torch's own is translated, as `to_exported_program` does."""
    model, kept = trial.model, trial.source.kept
    assert model is not None
    if model.torch_source is not None:
        return model.torch_source.program
    if "exported" not in kept and trial.source.format is Format.EXPORTED:
        kept["exported"] = _read_archive(model)
    if "exported" not in kept:
        torch_module()
        given = trial.options
        shapes = {port["name"]: port["shape"] for port in trial.signature["inputs"] + trial.source_states}
        options = as_options(
            shapes={name: shape for name, shape in shapes.items() if name in trial.source.inputs},
            constants={name: x for name, x in given.constants.items() if name in trial.source.settable},
            outputs=list(dict.fromkeys([*trial.source_outputs, *trial.state_inputs])),
        )
        writer = importlib.import_module("ferrule._exported_program")
        kept["exported"] = writer.exported_program(translate(model, options))
    return kept["exported"]


def is_translated(trial: Trial) -> bool:
    return trial.source.format is not Format.EXPORTED


def user_inputs(program: Any) -> list[Any]:
    """The argument of each, constants too."""
    return [spec.arg for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]


def flat_arguments(program: Any, names: Sequence[str], feeds: Mapping[str, Any]) -> list[Any]:
    """A value for each of user_inputs(). `names` are Ferrule's, for those that are not constants."""
    given = iter(names)

    def value_of(argument: Any) -> Any:
        kind = type(argument).__name__
        if kind == "ConstantArgument":
            return argument.value
        value = feeds[next(given)]
        return as_tensor(value) if kind == "TensorArgument" else value.item()

    return [value_of(argument) for argument in user_inputs(program)]


def as_call(program: Any, flat: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments and keywords of the module that was exported."""
    args, kwargs = torch_module().utils._pytree.tree_unflatten(flat, program.call_spec.in_spec)
    return args, kwargs


def with_own_buffers(module: Any, states: Sequence[str]) -> Any:
    """A copy that shares the parameters which no call changes, so that the user's module stays as it is."""
    shared = {id(value): value for name, value in module.named_parameters() if name not in states}
    return copy.deepcopy(module, shared)
