"""Writes a translated model as torch's own objects.

Nothing is traced. Each value's type and symbolic shape come from the compiler, so torch has no occasion to
fix a size, or to add a condition that the model does not have.
"""

from __future__ import annotations

import keyword
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch._dynamo.source import ConstantSource
from torch._subclasses import FakeTensorMode
from torch.export import graph_signature as signature
from torch.export.exported_program import ModuleCallEntry, ModuleCallSignature
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils import _pytree as pytree
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from ferrule._arguments import Array
from ferrule._aten_program import (
    Argument,
    AtenProgram,
    ElementType,
    Graph,
    InputKind,
    Node,
    OutputKind,
    Reference,
)
from ferrule._edge import Dimension, Translation

_READS_NUMBER = "aten::_local_scalar_dense"
_GIVE_BOOL = {"torch::sym_not", *(f"_operator::{name}" for name in ("eq", "lt", "le", "gt", "ge"))}


def _operator_of(target: str) -> Any:
    namespace, _, name = target.partition("::")
    if namespace in ("_operator", "torch"):
        return getattr(operator if namespace == "_operator" else torch, name)
    name, _, overload = name.partition(".")
    found = getattr(getattr(torch.ops, namespace), name)
    return found if namespace == "higher_order" else getattr(found, overload or "default")


def _resolved(argument: Argument, find: Callable[[Reference | Graph], Any]) -> Any:
    if isinstance(argument, list):
        return [_resolved(each, find) for each in argument]
    if isinstance(argument, ElementType):
        return getattr(torch, argument.name)
    return find(argument) if isinstance(argument, Reference | Graph) else argument


def _as_tensor(array: Array, dtype: str) -> Any:
    # NumPy has no bfloat16 of its own.
    return torch.from_numpy(array.view(np.int16) if dtype == "bfloat16" else array).view(
        getattr(torch, dtype)
    )


def _unwrap_output(condition: Any) -> None:
    """A loop's condition is a tensor, and not a tuple of one."""
    output = condition.graph.output_node()
    output.args = output.args[0]
    condition.recompile()


class _Values:
    """A fake tensor or a symbol for each value."""

    def __init__(self, translation: Translation) -> None:
        self.env = ShapeEnv()
        self.mode = FakeTensorMode(shape_env=self.env, allow_non_fake_inputs=True)
        self.ranges: dict[Any, Any] = {}
        formulas = translation.formulas
        sizes = dict(zip(formulas.inputs, map(self._symbol, translation.dimensions), strict=True))

        def evaluate(argument: Argument) -> Any:
            return _resolved(argument, lambda each: sizes[each.name] if isinstance(each, Reference) else None)

        for node in formulas.nodes:
            sizes[node.name] = self.compute(node.target, evaluate(node.args))
        shapes = evaluate(formulas.outputs)
        with self.mode, self.env.suppress_guards():
            self.by_name = {
                name: shape[0] if dtype is None else torch.empty(shape, dtype=getattr(torch, dtype))
                for (name, dtype), shape in zip(translation.values, shapes, strict=True)
            }

    def compute(self, target: str, operands: list[Any]) -> Any:
        """What is computed from data is a new symbol: on formulas of such, SymPy can take minutes."""
        symbols = [each for each in operands if isinstance(each, torch.SymInt | torch.SymBool)]
        if target not in _GIVE_BOOL and any(each.node.hint is None for each in symbols):
            return self._symbol(Dimension(-(2**63), 2**63 - 1, None))
        return _operator_of(target)(*operands)

    def _symbol(self, dimension: Dimension) -> Any:
        least = -int_oo if dimension.min == -(2**63) else dimension.min
        most = int_oo if dimension.max == 2**63 - 1 else dimension.max
        if dimension.example is None:
            with self.env.ignore_fresh_unbacked_symbols():
                size = self.env.create_unbacked_symint()
        else:
            source = ConstantSource(f"dimension{len(self.ranges)}")
            symbol = self.env.create_symbol(
                dimension.example,
                source,
                DimDynamic.DYNAMIC,
                do_not_specialize_zero_one=dimension.example < 2,
            )
            size = self.env.create_symintnode(symbol, hint=dimension.example)
        self.ranges[size.node.expr] = ValueRanges(least, most)
        self.env.constrain_symbol_range(size.node.expr, least, most)
        return size


class _ModuleWriter:
    def __init__(self, values: _Values, origins: dict[str, str]) -> None:
        self._values = values
        self._origins = origins
        self._root = torch.nn.Module()
        self._graph = torch.fx.Graph()
        self._nodes: dict[str, Any] = {}

    def write(self, graph: Graph) -> Any:
        for name in graph.inputs:
            node = self._nodes[name] = self._graph.placeholder(name)
            # fx renames one that is a word of Python's.
            node.target = node.name
            node.meta["val"] = self._values.by_name[name]
        for each in graph.nodes:
            self._add(each)
        self._graph.output(tuple(_resolved(graph.outputs, self._find)))
        return torch.fx.GraphModule(self._root, self._graph)

    def _find(self, argument: Reference | Graph) -> Any:
        if isinstance(argument, Reference):
            return self._nodes[argument.name]
        name = f"graph_{len(list(self._root.children()))}"
        self._root.add_module(name, _ModuleWriter(self._values, self._origins).write(argument))
        return self._graph.get_attr(name)

    def _add(self, node: Node) -> None:
        args = _resolved(node.args, self._find)
        if node.target.startswith("higher_order::"):
            args[-1] = tuple(args[-1])
        if node.target == "higher_order::while_loop":
            args[2] = tuple(args[2])
            _unwrap_output(self._root.get_submodule(args[0].target))
        kwargs = {name: _resolved(each, self._find) for name, each in node.kwargs.items()}
        call = self._call(node, node.name, _operator_of(node.target), args, kwargs)
        known = self._values.by_name
        if isinstance(node.result, list):
            names = [each.name for each in node.result if isinstance(each, Reference)]
            call.meta["val"] = tuple(known[name] for name in names)
            for position, name in enumerate(names):
                self._call(node, name, operator.getitem, [call, position], {}).meta["val"] = known[name]
        elif node.result is None:
            call.meta["val"] = None
        else:
            if node.name not in known:
                known[node.name] = self._values.compute(
                    node.target, torch.fx.map_arg(args, lambda each: each.meta["val"])
                )
            call.meta["val"] = known[node.name]
        if node.target == _READS_NUMBER:
            call.meta["unbacked_bindings"] = {known[node.name].node.expr: ()}

    def _call(self, source: Node, name: str, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        call = self._nodes[name] = self._graph.create_node("call_function", target, tuple(args), kwargs, name)
        call.meta["nn_module_stack"] = {"L__self__": ("", "ferrule.Model")}
        if source.name in self._origins:
            call.meta["stack_trace"] = self._origins[source.name]
        return call


def _attribute_names(program: AtenProgram) -> dict[str, str]:
    """By target: a name under which a module can hold the tensor. Any text may name an ONNX model's state."""
    targets = [spec.target for spec in program.input_specs if spec.kind is not InputKind.USER_INPUT]
    reserved = {*dir(torch.fx.GraphModule), *dir(torch.nn.Module()), "meta", "self", *keyword.kwlist}
    modules = {target[: dot.start()] for target in targets for dot in re.finditer(r"\.", target)}
    taken = {*targets, *modules}
    names = {}
    for target in targets:
        name = target
        parts = target.split(".")
        is_usable = all(re.fullmatch(r"\w+", part, re.ASCII) and part not in reserved for part in parts)
        if not is_usable or target in modules:
            name = re.sub(r"\W", "_", target, flags=re.ASCII) or "_"
            while name in taken or name in reserved:
                name += "_"
            taken.add(name)
        names[target] = name
    return names


def _signature(program: AtenProgram, module: Any, attributes: dict[str, str]) -> Any:
    inputs = []
    user_inputs = {}
    for spec, node in zip(program.input_specs, module.graph.find_nodes(op="placeholder"), strict=True):
        is_users = spec.kind is InputKind.USER_INPUT
        if is_users:
            user_inputs[spec.target] = node.name
        inputs.append(
            signature.InputSpec(
                signature.InputKind[spec.kind.name],
                signature.TensorArgument(node.name),
                None if is_users else attributes[spec.target],
                persistent=True if spec.kind is InputKind.BUFFER else None,
            )
        )
    changed = {OutputKind.BUFFER_MUTATION: attributes, OutputKind.USER_INPUT_MUTATION: user_inputs}
    outputs = [
        signature.OutputSpec(
            signature.OutputKind[spec.kind.name],
            signature.TensorArgument(node.name),
            changed[spec.kind][spec.target] if spec.kind in changed else None,
        )
        for spec, node in zip(program.output_specs, module.graph.output_node().args[0], strict=True)
    ]
    return signature.ExportGraphSignature(inputs, outputs)


def _example(fake: Any) -> Any:
    shape = [size if isinstance(size, int) else size.node.hint for size in fake.shape]
    return torch.zeros(shape, dtype=fake.dtype)


def exported_program(translation: Translation) -> Any:
    program = translation.program
    values = _Values(translation)
    module = _ModuleWriter(values, translation.origins).write(program.graph)
    attributes = _attribute_names(program)
    state_dict = {}
    constants = {}
    examples = []
    for name, spec in zip(program.graph.inputs, program.input_specs, strict=True):
        if spec.kind is InputKind.USER_INPUT:
            examples.append(_example(values.by_name[name]))
        elif spec.kind is InputKind.CONSTANT_TENSOR:
            constants[attributes[spec.target]] = _as_tensor(program.constants[spec.target], spec.dtype)
        else:
            tensor = _as_tensor(program.state_dict[spec.target], spec.dtype)
            is_parameter = spec.kind is InputKind.PARAMETER
            state_dict[attributes[spec.target]] = (
                torch.nn.Parameter(tensor, False) if is_parameter else tensor
            )
    results = tuple(0 for spec in program.output_specs if spec.kind is OutputKind.USER_OUTPUT)
    call = ModuleCallSignature(
        inputs=[],
        outputs=[],
        in_spec=pytree.tree_structure((tuple(examples), {})),
        out_spec=pytree.tree_structure(results),
    )
    return torch.export.ExportedProgram(
        root=module,
        graph=module.graph,
        graph_signature=_signature(program, module, attributes),
        state_dict=state_dict,
        range_constraints=values.ranges,
        module_call_graph=[ModuleCallEntry("", call)],
        example_inputs=(tuple(examples), {}),
        constants=constants,
    )
