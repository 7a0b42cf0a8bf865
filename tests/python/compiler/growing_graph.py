"""An ONNX graph that grows a node at a time, and knows what each value holds in each of several calls.

ONNX Runtime runs every node as it is added, so a generator needs no shape rules: it proposes, and a node that
is invalid or ill-conditioned in any call is rejected.
"""

import itertools
import random
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from support import reference_session

REFUSALS = (
    ort_errors.Fail,
    ort_errors.InvalidArgument,
    ort_errors.InvalidGraph,
    ort_errors.NotImplemented,
    ort_errors.RuntimeException,
)
ROUNDING = {
    *("AveragePool", "BatchNormalization", "Div", "Erf", "HardSigmoid", "LayerNormalization", "LeakyRelu"),
    *("LogSoftmax", "Pow", "Reciprocal", "ReduceMean", "Sigmoid", "Softmax", "Sqrt", "Tanh"),
}
MOST_ELEMENTS = 20_000
MOST_AXES = 5
LARGEST_FLOAT = 100


class RejectedError(Exception):
    """The proposal does not suit the graph."""


def require(condition):
    if not condition:
        raise RejectedError


@dataclass(eq=False)
class Value:
    name: str
    arrays: list[np.ndarray]
    exact: bool = True
    """Every implementation gives these very bits, so a comparison or a cast may depend on them."""
    constant: bool = False

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shapes(self):
        return [array.shape for array in self.arrays]

    def extents(self, axis):
        return [shape[axis] for shape in self.shapes]

    def fixed_extent(self, axis):
        require(len(set(self.extents(axis))) == 1 and self.extents(axis)[0] > 0)
        return self.extents(axis)[0]

    def describe(self, shape=None):
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, element, shape)


def make_model(nodes, inputs, outputs, constants=()):
    graph = helper.make_graph(nodes, "random", inputs, outputs, constants)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


class GrowingGraph:
    def __init__(self, seed, calls, has_positions_as_inputs=True):
        self.has_positions_as_inputs = has_positions_as_inputs
        self.random = random.Random(seed)
        self.noise = np.random.default_rng(seed)
        self.calls = calls
        self.inputs = {}
        self.constants = []
        self.nodes = []
        self.pool = []
        """The values that later moves may build on."""
        self.depth = 0
        self._numbers = itertools.count()

    def chance(self, probability):
        return self.random.random() < probability

    def choose(self, *options):
        return self.random.choice(options)

    def new_name(self):
        return f"v{next(self._numbers)}"

    def sample(self, shape, dtype=np.float32):
        """Small multiples of a half, whose sums and products are exact."""
        kind = np.dtype(dtype).kind
        whole = self.noise.integers(0 if kind in "bu" else -3, 2 if kind == "b" else 4, shape)
        return np.asarray(whole / 2 if kind == "f" else whole).astype(dtype)

    def input(self, arrays, shape=None):
        value = Value(self.new_name(), [np.asarray(array) for array in arrays])
        self.inputs[value] = list(value.shapes[0]) if shape is None else shape
        return value

    def constant(self, content, dtype=None):
        array = np.asarray(content, dtype)
        value = Value(self.new_name(), [array] * self.calls, constant=True)
        self.constants.append(numpy_helper.from_array(array, value.name))
        return value

    def integers(self, *numbers):
        return self.constant(numbers, np.int64)

    def weights(self, *shape, dtype=np.float32):
        return self.constant(self.sample(shape, dtype))

    def pick(self, suits=lambda value: True):
        """A value from the pool, most often a recent one."""
        suitable = [value for value in self.pool if suits(value)]
        require(suitable)
        return self.random.choice(suitable[-2:] if self.chance(0.6) else suitable)

    def axis(self, value):
        require(value.rank > 0)
        return self.random.randrange(value.rank)

    def op(self, op_type, *inputs, **attributes):
        return self.ops(op_type, 1, *inputs, **attributes)[0]

    def ops(self, op_type, count, *inputs, **attributes):
        names = [self.new_name() for _ in range(count)]
        node = helper.make_node(op_type, [value.name for value in inputs], names, names[0], **attributes)
        distinct = list(dict.fromkeys(inputs))
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        try:
            session = reference_session(make_model([node], [x.describe() for x in distinct], outputs))
            calls = [session.run(None, {x.name: x.arrays[i] for x in distinct}) for i in range(self.calls)]
        except REFUSALS as refusal:
            raise RejectedError from refusal
        exact = op_type not in ROUNDING and all(value.exact for value in inputs)
        results = [_vet(name, [call[i] for call in calls], exact) for i, name in enumerate(names)]
        self.nodes.append(node)
        return results

    def attempt(self, move):
        """Lets a move add to the pool what it returns, or leaves no trace of it."""
        nodes, constants, pool, inputs = (
            len(self.nodes),
            len(self.constants),
            len(self.pool),
            dict(self.inputs),
        )
        try:
            results = move(self)
        except RejectedError:
            del self.nodes[nodes:], self.constants[constants:], self.pool[pool:]
            self.inputs = inputs
            return
        self.pool.extend(results if isinstance(results, list) else [results])

    @contextmanager
    def branch(self):
        """Collects the nodes added meanwhile in a list of their own. They see the outer values."""
        outer = self.nodes, self.pool
        self.nodes, self.pool = [], list(self.pool)
        self.depth += 1
        try:
            yield self.nodes
        finally:
            self.nodes, self.pool = outer
            self.depth -= 1


def _vet(name, arrays, exact):
    require(all(x.size <= MOST_ELEMENTS and x.ndim == arrays[0].ndim <= MOST_AXES for x in arrays))
    if arrays[0].dtype.kind != "f":
        return Value(name, arrays)
    elements = np.concatenate([array.ravel() for array in arrays]).astype(np.float64)
    require((np.abs(elements) <= LARGEST_FLOAT).all())
    exact = exact and not (elements * 16 % 1).any()
    # Implementations may keep extra digits between float16 operators.
    require(exact or arrays[0].dtype != np.float16)
    return Value(name, arrays, exact)
