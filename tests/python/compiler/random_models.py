"""Whole random models, each with its options and with inputs for a series of calls."""

from dataclasses import dataclass

import numpy as np
import onnx
from growing_graph import GrowingGraph, Value, make_model, require
from moves import ARITHMETIC, TYPES, VIEWS, WRITERS, fitted, formula, fresh, tensor
from onnx import helper
from patterns import PATTERNS

CALLS = 5
LARGEST_SIZE = 13


@dataclass
class Case:
    model: onnx.ModelProto
    calls: list[dict[str, np.ndarray]]
    references: list[dict[str, np.ndarray]]
    """From ONNX Runtime, a node at a time: its shape inference refuses some valid graphs as a whole."""
    dims: dict[str, tuple[int, int]]
    state: dict[str, str]


def grow(g, count):
    # A few kinds of move, each made often, meet one another more than all kinds made seldom.
    kinds = g.random.sample(
        [*VIEWS, *WRITERS, *ARITHMETIC, *PATTERNS, *PATTERNS, fork, fork], g.choose(5, 10, 30)
    )
    for _ in range(count):
        g.attempt(g.choose(*kinds))


def condition(g):
    if g.chance(0.5):
        return g.input([np.array(g.chance(0.5)) for _ in range(g.calls)])
    return g.op("Less", formula(g, 1), g.integers(g.random.randint(2, 5)))


def fork(g):
    """An If. Its results may be outer values, one value twice, or of other extents in each branch."""
    require(g.depth < 2)
    holds = condition(g)
    models = [tensor(g, 0) for _ in range(g.choose(1, 1, 2, 3))]
    same_extents = g.chance(0.5)
    graphs, results = [], []
    for _ in range(2):
        with g.branch() as nodes:
            grow(g, g.choose(0, 1, 2, 4))
            picked = [fitted(g, x, keep=() if same_extents else range(x.rank)) for x in models]
            results.append([g.op("Identity", fresh(g, x) if g.chance(0.3) else x) for x in picked])
        graphs.append(helper.make_graph(nodes, g.new_name(), [], [x.describe() for x in results[-1]]))
    outputs = []
    for yes, no in zip(*results, strict=True):
        arrays = [(yes if taken.item() else no).arrays[i] for i, taken in enumerate(holds.arrays)]
        outputs.append(Value(g.new_name(), arrays, yes.exact and no.exact))
    names = [output.name for output in outputs]
    g.nodes.append(helper.make_node("If", [holds.name], names, then_branch=graphs[0], else_branch=graphs[1]))
    return outputs


def draw_sizes(g):
    """Each dimension grows and then shrinks. B is N or 1, so only a call shows how the two broadcast."""
    least = g.choose(0, 1, 1, 1, 2, 3)
    sizes = {
        name: [g.random.randint(least, high) for high in (3, 6, LARGEST_SIZE, 6, max(least, 1))]
        for name in "NM"
    }
    return sizes | {"B": [g.choose(1, size) for size in sizes["N"]]}


def add_inputs(g, sizes):
    extents = [1, 2, 3, 4, 4, 8, 17] + ["N", "N", "M", "B"] * g.choose(0, 1, 1, 2)
    shape = [g.choose(*extents) for _ in range(g.choose(1, 2, 2, 3, 3, 3, 4, 4))]
    dtype = g.choose(np.float32, np.float32, *TYPES)
    for _ in range(g.choose(1, 2, 3)):
        shapes = [[sizes[n][call] if n in sizes else n for n in shape] for call in range(CALLS)]
        g.pool.append(g.input([g.sample(each, dtype) for each in shapes], shape))
        shape = [g.choose(*extents) if g.chance(0.25) else n for n in shape]


def names_read(nodes):
    names = set()
    for node in nodes:
        names.update(node.input, *(names_read(attribute.g.node) for attribute in node.attribute))
    return names


def random_case(seed, has_positions_as_inputs=True):
    g = GrowingGraph(seed, CALLS, has_positions_as_inputs)
    sizes = draw_sizes(g)
    add_inputs(g, sizes)
    first_input = g.pool[0]
    grow(g, g.choose(6, 12, 24, 40))

    read = names_read(g.nodes)
    wanted = [x for x in g.pool if x.name not in read or g.chance(0.1)] + [g.pool[-1]] * g.choose(0, 0, 1)
    wanted = wanted or g.pool[-1:]
    outputs = [Value(g.new_name(), x.arrays) for x in wanted]
    g.nodes += [
        helper.make_node("Identity", [x.name], [y.name]) for x, y in zip(wanted, outputs, strict=True)
    ]
    like_input = [y for y in outputs if (y.dtype, y.shapes) == (first_input.dtype, first_input.shapes)]
    state = {like_input[-1].name: first_input.name} if like_input and g.chance(0.6) else {}

    inputs = [x.describe(shape) for x, shape in g.inputs.items()]
    named = [name for name in sizes if any(name in shape for shape in g.inputs.values())]
    bounded = g.choose(0, 0.5, 1)
    return Case(
        make_model(g.nodes, inputs, [y.describe() for y in outputs], g.constants),
        [{x.name: x.arrays[call] for x in g.inputs} for call in range(CALLS)],
        [{y.name: y.arrays[call] for y in outputs} for call in range(CALLS)],
        {name: (min(sizes[name]), max(sizes[name]) + g.choose(0, 3)) for name in named if g.chance(bounded)},
        state,
    )


def run_with_state(instance, inputs, state):
    """Runs one call, with the state set from `inputs` and returned among the outputs."""
    if state:
        instance.state = {name: inputs[name] for name in state.values()}
    outputs = instance.run({name: array for name, array in inputs.items() if name not in state.values()})
    return outputs | {output: instance.state[name] for output, name in state.items()}
