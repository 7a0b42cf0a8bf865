"""ONNX's standard backend interface. It needs the onnx package.

>>> outputs = ferrule.onnx_backend.prepare(model).run([x])
>>> tests = onnx.backend.test.BackendTest(ferrule.onnx_backend)
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ferrule._adaptive import AdaptiveModel
from ferrule._arguments import as_delegate_settings, as_int, as_model, as_options, quoted
from ferrule._native import Error
from ferrule._program import Program

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(values) != len(names):
            raise Error(
                f"{len(values)} inputs were given, but {len(names)} are needed: "
                + (", ".join(map(quoted, names)) or "none")
            )
        inputs = dict(zip(names, values, strict=True))
    return {
        name: onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        for name, value in inputs.items()
    }


class BackendRep(base.BackendRep):
    """A prepared model, which threads can share."""

    def __init__(self, model: AdaptiveModel) -> None:
        self._model = model
        self._outputs: Any = base.namedtupledict("Outputs", list(model.outputs))

    @property
    def constant_inputs(self) -> list[str]:
        """The inputs that calls have shown to settle axes or a rank. Each new value takes a compile."""
        return [fact.name for fact in self._model.settled if fact.kind == "value"]

    @property
    def programs(self) -> list[Program]:
        """What the model has been compiled to so far."""
        return self._model.programs

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in order, a dict by name or one array. The result is indexed by position or name."""
        results = self._model.run(_by_name(inputs, list(self._model.inputs)))
        outputs: tuple[Any, ...] = self._outputs(*(results[name] for name in self._model.outputs))
        return outputs


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """The device is where the arrays are, which is the CPU's memory on every backend.

        Takes `compile`'s keywords `backend`, `place`, `fallback`, `precision` and `optimize`, and an
        instance's `threads`, `remote`, `token` and `timeout`. ONNX's test runner passes others, for itself.
        """
        if not cls.supports_device(device):
            raise Error(f"there is no device {quoted(device)}: this version has CPU")
        options = as_options(
            **{key: kwargs.get(key) for key in ("backend", "place", "fallback", "precision", "optimize")}
        )
        delegates = as_delegate_settings(**{key: kwargs.get(key) for key in ("remote", "token", "timeout")})
        threads = as_int(kwargs.get("threads", 1), "threads", least=1)
        return BackendRep(AdaptiveModel(as_model(model), options, threads, delegates))

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except Error:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Reads the node as of `opset_version`, by default the newest of its domain."""
        given = _by_name(inputs, [name for name in node.input if name])
        arrays = {name: np.asarray(value) for name, value in given.items()}
        helper = onnx.helper
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in arrays.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        newest = onnx.defs.onnx_opset_version() if node.domain in ("", "ai.onnx") else 1
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))
        return cls.run_model(helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
