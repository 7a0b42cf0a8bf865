"""Puts an ExportedProgram in the form of a .pt2 archive, so that one reader serves both.

torch.export.save would copy every weight, lose the names of dimensions, and refuse programs whose inputs or
outputs are of types that nobody has registered for saving. Only what the reader looks at is written.
"""

from __future__ import annotations

import importlib
import json
import math
import operator
import re
from typing import Any

import numpy as np

from ferrule._arguments import Array, quoted
from ferrule._native import Error

torch: Any = importlib.import_module("torch")
sympy: Any = importlib.import_module("sympy")

Json = dict[str, Any]

# As the archive's schema numbers them.
_DTYPES = {
    "uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "float16": 6, "float32": 7, "float64": 8,
    "complex32": 9, "complex64": 10, "complex128": 11, "bool": 12, "bfloat16": 13, "uint16": 28, "uint32": 34,
    "uint64": 35,
}  # fmt: skip
_POSITIONAL, _KEYWORD = 1, 2


def target_of(node: Any) -> str:
    module = node.target.__module__.replace("torch._ops", "torch.ops")
    return f"{module}.{node.target.__name__}"


def dimension_names(program: Any) -> dict[str, str]:
    """The names that the user gave with Dim, by torch's symbols."""
    names: dict[str, str] = {}
    for node in program.graph.find_nodes(op="placeholder"):
        for size in getattr(node.meta.get("val"), "shape", ()):
            if not isinstance(size, torch.SymInt) or len(size.node.expr.free_symbols) != 1:
                continue
            (symbol,) = size.node.expr.free_symbols
            known = size.node.shape_env
            # The axis had a symbol of its own, before torch related it to others.
            for source in known.var_to_sources.get(size.node._expr, []) + known.var_to_sources.get(
                symbol, []
            ):
                # A root without an axis of its own shows only in a formula, as in "2*half + 1".
                formula = known.source_name_to_debug_name.get(getattr(source, "name", ""), "")
                for name in re.findall(r"[^\W\d]\w*", formula):
                    if name not in names.values():
                        names.setdefault(str(symbol), name)
    return names


def _name(node: Any) -> str:
    """The results of an operator that takes a graph have names of their own, and need no getitem."""
    if node.target is operator.getitem and isinstance(node.args[0].target, torch._ops.HigherOrderOperator):
        return f"{node.args[0].name} {node.args[1]}"
    return str(node.name)


def _dtype(dtype: Any) -> int:
    name = str(dtype).removeprefix("torch.")
    if name not in _DTYPES:
        raise Error(f"the element type {name} is not supported")
    return _DTYPES[name]


def _tree(spec: Any) -> Json:
    keys = getattr(spec.context, "_fields", None) or getattr(spec.type, "__match_args__", None)
    if isinstance(spec.context, list):
        keys = spec.context
    children = [_tree(spec.child(i)) for i in range(spec.num_children)]
    return {"type": None if spec.is_leaf() else "node", "context": keys, "children_spec": children}


class _GraphWriter:
    def __init__(self, names: dict[str, str]) -> None:
        self._names = names

    def size(self, size: Any, *, with_formula: bool = False) -> Json:
        if isinstance(size, int):
            return {"as_int": size}
        hint = size.node.hint
        written: Json = {"hint": None if hint is None else {"as_int": int(hint)}}
        if with_formula:
            renamed = {s: sympy.Symbol(self._names.get(str(s), str(s))) for s in size.node.expr.free_symbols}
            written["expr_str"] = sympy.srepr(size.node.expr.xreplace(renamed))
        return {"as_expr": written}

    def tensor(self, tensor: Any, *, with_formulas: bool = False) -> Json:
        return {
            "dtype": _dtype(tensor.dtype),
            "sizes": [self.size(size, with_formula=with_formulas) for size in tensor.shape],
            "strides": [self.size(size) for size in tensor.stride()]
            if tensor.layout == torch.strided
            else [],
            "storage_offset": self.size(tensor.storage_offset() if tensor.layout == torch.strided else 0),
        }

    def argument(self, value: Any) -> Json:
        if isinstance(value, torch.fx.Node):
            return self._reference(value)
        if isinstance(value, list | tuple):
            return {"as_list": [self.argument(element) for element in value]}
        if isinstance(value, torch.dtype):
            return {"as_scalar_type": _dtype(value)}
        if isinstance(value, torch.device | torch.layout | torch.memory_format):
            return {"as_string": str(value).removeprefix("torch.")}
        if isinstance(value, float):
            return {"as_float": value if math.isfinite(value) else json.dumps(value)}
        if isinstance(value, complex):
            return {"as_complex": {"real": value.real, "imag": value.imag}}
        if isinstance(value, bool | int | str):
            return {"as_bool" if isinstance(value, bool) else "as_value": value}
        if isinstance(value, np.generic):
            return self.argument(value.item())
        return {"as_none": True} if value is None else {type(value).__name__: True}

    def _reference(self, node: Any) -> Json:
        if node.op == "get_attr":
            inner = node.graph.owning_module.get_submodule(node.target)
            return {"as_graph": {"graph": self.graph(inner.graph)}}
        if isinstance(node.meta.get("val"), torch.SymInt):
            return {"as_sym_int": {"as_name": _name(node)}}
        return {"as_tensor": {"name": _name(node)}}

    def _node(self, node: Any) -> Json:
        inputs = [{"name": "", "arg": self.argument(value), "kind": _POSITIONAL} for value in node.args]
        inputs += [{"name": k, "arg": self.argument(v), "kind": _KEYWORD} for k, v in node.kwargs.items()]
        value = node.meta.get("val")
        outputs = [] if value is None and not node.users else [self.argument(node)]
        written = {"name": node.name, "target": target_of(node), "inputs": inputs, "outputs": outputs}
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            written["is_hop_single_tensor_return"] = not isinstance(value, list | tuple)
            if isinstance(value, list | tuple):
                written["outputs"] = [{"as_name": f"{node.name} {i}"} for i in range(len(value))]
        return written

    def graph(self, graph: Any) -> Json:
        written: Json = {"inputs": [], "nodes": [], "tensor_values": {}, "sym_int_values": {}}
        for node in graph.nodes:
            value, is_input = node.meta.get("val"), node.op == "placeholder"
            if isinstance(value, torch.Tensor):
                written["tensor_values"][_name(node)] = self.tensor(value, with_formulas=is_input)
            if is_input and isinstance(value, torch.SymInt):
                written["sym_int_values"][node.name] = self.size(value, with_formula=True)
            if is_input:
                written["inputs"].append(self.argument(node))
            elif node.op == "output":
                results = node.args[0] if isinstance(node.args[0], list | tuple) else node.args
                written["outputs"] = [self.argument(result) for result in results]
            elif node.op == "call_function" and _name(node) == node.name:
                written["nodes"].append(self._node(node))
        return written


def _signature(program: Any, writer: _GraphWriter) -> Json:
    placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    inputs = []
    for spec in program.graph_signature.input_specs:
        kind = spec.kind.name.lower().replace("constant_tensor", "tensor_constant")
        if kind != "user_input":
            inputs.append({kind: {"arg": {"name": spec.arg.name}, f"{kind}_name": spec.target}})
        elif hasattr(spec.arg, "value"):
            inputs.append(
                {"constant_input": {"name": spec.arg.name, "value": writer.argument(spec.arg.value)}}
            )
        else:
            inputs.append({kind: {"arg": writer.argument(placeholders[spec.arg.name])}})
    outputs = []
    for spec in program.graph_signature.output_specs:
        kind = spec.kind.name.lower()
        outputs.append({kind: {kind.replace("_mutation", "_name"): spec.target}})
    return {"input_specs": inputs, "output_specs": outputs}


def _model(program: Any, writer: _GraphWriter, names: dict[str, str]) -> Json:
    call = program.module_call_graph[0].signature if program.module_call_graph else None
    trees = call and {
        "in_spec": json.dumps([1, _tree(call.in_spec)], default=str),
        "out_spec": json.dumps([1, _tree(call.out_spec)], default=str),
        "forward_arg_names": call.forward_arg_names,
    }
    ranges = {
        names.get(str(symbol), str(symbol)): {
            "min_val": int(span.lower) if isinstance(span.lower, sympy.Integer) else None,
            "max_val": int(span.upper) if isinstance(span.upper, sympy.Integer) else None,
        }
        for symbol, span in program.range_constraints.items()
    }
    return {
        "graph_module": {
            "graph": writer.graph(program.graph),
            "signature": _signature(program, writer),
            "module_call_graph": [{"signature": trees}],
        },
        "range_constraints": ranges,
        "guards_code": getattr(program, "_guards_code", []),
        "schema_version": {"major": 8},
        "torch_version": str(torch.__version__),
    }


def _plain(name: str, tensor: Any) -> Any:
    if tensor.is_meta or type(tensor.data) is not torch.Tensor or tensor.is_quantized:
        what = (
            "has no data" if tensor.is_meta else f"is not a plain tensor, but a {type(tensor.data).__name__}"
        )
        raise Error(f"the tensor {quoted(name)} {what}: export the model with plain tensors for weights")
    return tensor.detach().to_dense().cpu().resolve_conj().resolve_neg()


def _as_entry(value: Json) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def entries_of(program: Any, names: dict[str, str]) -> dict[str, Array]:
    """The bytes of each of the archive's files. Those of weights are the tensors' own memory."""
    writer = _GraphWriter(names)
    entries = {"models/model.json": _as_entry(_model(program, writer, names))}
    payloads = {}
    for name, value in {**program.state_dict, **program.constants}.items():
        if not isinstance(value, torch.Tensor):
            continue
        tensor = _plain(name, value)
        storage = tensor.untyped_storage()
        path = f"{storage.data_ptr()}_{storage.nbytes()}"
        entries[f"data/weights/{path}"] = (
            torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
        )
        meta = writer.tensor(tensor) | {"storage_offset": writer.size(tensor.storage_offset())}
        payloads[name] = {"path_name": path, "use_pickle": False, "tensor_meta": meta}
    entries["data/weights/model_weights_config.json"] = _as_entry({"config": payloads})
    return entries
