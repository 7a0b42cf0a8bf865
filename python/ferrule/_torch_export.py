"""From a module to an ExportedProgram, and from that to one with only operators that Ferrule has."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ferrule import _native
from ferrule._arguments import Model, Options, TorchSource
from ferrule._native import Error
from ferrule._program import CompileWarning
from ferrule._torch_archive import dimension_names, entries_of, target_of

torch: Any = importlib.import_module("torch")

# Each round may leave operators that the next takes further.
_MOST_ROUNDS = 6


def _recurrent_shapes(original: Any, x: Any, hx: Any, *rest: Any) -> Any:
    is_traced = torch.fx.experimental.proxy_tensor.get_proxy_mode() is not None
    if is_traced or not torch._subclasses.fake_tensor.is_fake(x):
        return original(x, hx, *rest)
    states = hx if isinstance(hx, list | tuple) else [hx]
    *_, is_bidirectional, is_batch_first = rest
    width = states[0].shape[-1] * (2 if is_bidirectional else 1)
    if is_batch_first:
        y = x.new_empty(x.shape[1], x.shape[0], width).transpose(0, 1)
    else:
        y = x.new_empty(x.shape[0], x.shape[1], width)
    return y, *(state.new_empty(state.shape) for state in states)


@contextlib.contextmanager
def _recurrent_layers_of_any_length() -> Iterator[None]:
    """torch finds these operators' shapes by unrolling them, which fixes the length."""
    key, aten = torch._C.DispatchKey.CompositeImplicitAutograd, torch.ops.aten
    operators = [aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input]
    table = torch._decomp.decomposition_table
    places = [(op.py_kernels, key) for op in operators] + [(table, op) for op in operators]
    originals = [(holder, entry, holder[entry]) for holder, entry in places if entry in holder]
    try:
        for holder, entry, original in originals:
            holder[entry] = functools.partial(_recurrent_shapes, original)
        for op in operators:
            op._dispatch_cache.clear()
        yield
    finally:
        for holder, entry, original in originals:
            holder[entry] = original
        for op in operators:
            op._dispatch_cache.clear()


def _own_copy(value: Any) -> Any:
    """torch takes a tensor that is passed twice for one input."""
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.copy())
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


def _axes_named_in_shapes(module: Any, args: list[Any], kwargs: dict[str, Any], options: Options) -> Any:
    """Makes dynamic the axes that `shapes` names. An example with 1 there grows, or torch would fix it."""
    parameters = list(inspect.signature(module.forward).parameters)
    places: list[tuple[Any, Any, str]] = [(args, i, name) for i, name in enumerate(parameters[: len(args)])]
    collection = torch.export.ShapesCollection()
    for holder, key, name in places + [(kwargs, name, name) for name in kwargs]:
        shape, example = options.shapes.get(name, []), holder[key]
        axes = [axis for axis, size in enumerate(shape) if isinstance(size, str)]
        if axes and isinstance(example, torch.Tensor) and example.ndim == len(shape):
            holder[key] = example.repeat(
                [2 if i in axes and n == 1 else 1 for i, n in enumerate(example.shape)]
            )
            collection[holder[key]] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    return collection if len(collection) else None


def _traced(module: Any, args: list[Any], kwargs: dict[str, Any], dynamic_shapes: Any) -> Any:
    try:
        with _recurrent_layers_of_any_length(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The tensor attributes? .*_flat_weights")
            return torch.export.export(
                module, tuple(args), kwargs, dynamic_shapes=dynamic_shapes, strict=False
            )
    except Exception as error:
        raise Error(f"torch.export cannot export the module: {error}") from error


def _export(module: Any, options: Options) -> Any:
    examples = options.example_inputs
    if isinstance(module, torch.jit.ScriptModule):
        raise Error("a TorchScript module cannot be exported: pass the module that it was made from")
    if examples is None:
        raise Error("a module needs example_inputs: a tuple of its arguments, or a dict of its keywords")
    if any(part.training for part in module.modules()):
        message = "the module is in training mode, where dropout and batch norm differ: call its eval() first"
        warnings.warn(message, CompileWarning, stacklevel=6)
    copied = functools.partial(torch.utils._pytree.tree_map, _own_copy)
    if isinstance(examples, Mapping):
        args, kwargs = [], copied(dict(examples))
    else:
        args, kwargs = copied(list(examples) if isinstance(examples, list | tuple) else [examples]), {}
    dynamic_shapes = options.dynamic_shapes
    if dynamic_shapes is None:
        dynamic_shapes = _axes_named_in_shapes(module, args, kwargs, options)
    try:
        return _traced(module, args, kwargs, dynamic_shapes)
    except Error as error:
        if "transformers.cache_utils" not in str(error) or "use_cache" in kwargs:
            raise
    message = "a transformers cache cannot be exported, so the module is compiled with use_cache=False"
    warnings.warn(message, CompileWarning, stacklevel=6)
    if isinstance(dynamic_shapes, Mapping):
        dynamic_shapes = {**dynamic_shapes, "use_cache": None}
    elif isinstance(dynamic_shapes, list | tuple):
        dynamic_shapes = (*dynamic_shapes, None)
    return _traced(module, args, kwargs | {"use_cache": False}, dynamic_shapes)


def _missing_operators(program: Any) -> set[Any]:
    graphs = [part.graph for part in program.graph_module.modules() if isinstance(part, torch.fx.GraphModule)]
    uses = {node.target: node for graph in graphs for node in graph.nodes if node.op == "call_function"}
    return {
        op
        for op, node in uses.items()
        if isinstance(op, torch._ops.OpOverload) and not _native.has_aten_operator(target_of(node))
    }


def _with_known_operators(program: Any) -> Any:
    """What cannot be decomposed stays, for the compiler to refuse by name."""
    wanted: dict[Any, Any] = {}
    for attempt in range(_MOST_ROUNDS):
        missing = _missing_operators(program)
        if not missing:
            break
        known = {**torch._decomp.decomposition_table, **torch.export.default_decompositions().materialize()}
        more = {op: known[op] for op in missing if op in known and op not in wanted}
        # Any round also turns an operator that works in place into one that does not.
        if not more and (attempt > 0 or not any(op._schema.is_mutable for op in missing)):
            break
        wanted |= more
        try:
            with _recurrent_layers_of_any_length(), warnings.catch_warnings():
                warnings.simplefilter("ignore", FutureWarning)
                decomposed = program.run_decompositions(dict(wanted))
        except Exception as error:
            listed = ", ".join(sorted(op.name() for op in missing))
            raise Error(f"unsupported operators, which torch cannot decompose: {listed} ({error})") from error
        # An operator that only checks or prints is now wrapped, and a refusal would not name it.
        if decomposed.graph_signature.input_tokens:
            break
        program = decomposed
    return program


def as_torch_model(source: Any, method: str, options: Options | None) -> Model:
    """For a module or an ExportedProgram."""
    module = source if isinstance(source, torch.nn.Module) else None
    if module is not None and options is None:
        raise Error("a module must be exported first: pass it to ferrule.compile with example_inputs")
    program = source if module is None or options is None else _export(module, options)
    entries = entries_of(_with_known_operators(program), dimension_names(program))
    graph, messages = _native.read_exported(entries)
    for message in messages:
        warnings.warn(message, CompileWarning, stacklevel=5)
    return Model(None, method=method, graph=graph, torch_source=TorchSource(program, module))
