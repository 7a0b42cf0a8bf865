"""Runs PyTorch's operators in Ferrule and in torch, and compares values, types and shapes.

    CASES = [
        Case(aten.add.Tensor, normal(2, 3), integers(3), alpha=2),
        Case(aten.conv1d.default, varying(normal(2, 3, 9), 0, 2), constant(normal(4, 3, 2))),
        Case(aten.view.default, normal(2, 6), [size(4), -1]),
        Case(aten.topk.default, normal(5), 2).only(FIXED, CONSTANT),
    ]

    @each_case(CASES)
    def test_operator(case):
        case.check()

    def test_writing_through_a_row():
        def chain(x):
            aten.add_.Tensor(aten.select.int(x, 0, 1), 1)
            return aten.neg.default(x)

        check(chain, normal(3, 2))

A case runs in three forms. Its tensors are inputs of FIXED shapes, inputs of SYMBOLIC shapes, or CONSTANT.
As in torch.export, extents of 0 and 1 stay fixed. Equal extents share a dimension. What an operator does to
its arguments in place is compared too.
"""

import itertools
import zlib
from collections import Counter
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

import ferrule
from support import assert_agrees

aten = torch.ops.aten

FIXED, SYMBOLIC, CONSTANT = FORMS = ("fixed", "symbolic", "constant")

# For the narrow types, a few units in the last place.
TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2}


def _generator(*key):
    return torch.Generator().manual_seed(zlib.crc32(repr(key).encode()))


def normal(*shape, dtype=torch.float32, seed=0):
    """Equal arguments give equal tensors, here and below: vary `seed` for a second operand."""
    return torch.randn(shape, generator=_generator(shape, seed)).to(dtype)


def uniform(*shape, low=0.0, high=1.0, dtype=torch.float32, seed=0):
    return (low + (high - low) * torch.rand(shape, generator=_generator(shape, seed, "uniform"))).to(dtype)


def integers(*shape, low=-9, high=10, dtype=torch.int64, seed=0):
    """`high` is left out."""
    return torch.randint(low, high, shape, generator=_generator(shape, seed, "integers")).to(dtype)


def booleans(*shape, seed=0):
    return integers(*shape, low=0, high=2, dtype=torch.bool, seed=seed)


@dataclass(frozen=True, eq=False)
class _Operand:
    tensor: torch.Tensor
    is_constant: bool = False
    dimensions: dict | None = None
    """By axis, in the symbolic form. By default, every extent over 1."""


@dataclass(frozen=True)
class _Size:
    number: int


def constant(tensor):
    """A tensor that is a constant in every form, as weights are."""
    return _Operand(tensor, is_constant=True)


def varying(tensor, *axes, **named_axes):
    """In the symbolic form only these axes vary, whatever their extents. `n=0` names axis 0 "n"."""
    dimensions = {axis % tensor.dim(): f"s{tensor.shape[axis]}" for axis in axes}
    return _Operand(tensor, dimensions=dimensions | {a % tensor.dim(): n for n, a in named_axes.items()})


def size(number):
    """An integer that, in the symbolic form, is a dimension."""
    return _Size(number)


def to_numpy(value):
    """Of a tensor or a Python number."""
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    if value.dtype == torch.bfloat16:
        return value.detach().float().numpy().astype(ml_dtypes.bfloat16)
    return value.detach().numpy()


def assert_same(got, expected, tolerance=None, name="result"):
    """Compares an array of Ferrule's with a tensor or a number of torch's."""
    expected = to_numpy(expected)
    allowed = TOLERANCES.get(expected.dtype.name, 1e-4) if tolerance is None else tolerance
    assert_agrees({name: got}, {name: expected}, allowed)


class _Recorder(TorchFunctionMode):
    """While it is active, calls of torch.ops go to a builder."""

    def __init__(self, form):
        super().__init__()
        self.form = form
        self.builder = ferrule.ProgramBuilder(mode="aten")
        self.feeds = {}
        self._numbers = itertools.count()

    def place(self, operand, is_changed=False):
        name, tensor = f"x{next(self._numbers)}", operand.tensor
        if operand.is_constant or self.form == CONSTANT:
            return self.builder.placeholder(name, tensor, "buffer" if is_changed else "constant_tensor")
        dimensions = operand.dimensions
        if dimensions is None:
            dimensions = {axis: f"s{extent}" for axis, extent in enumerate(tensor.shape) if extent > 1}
        shape = [dimensions.get(a, n) if self.form == SYMBOLIC else n for a, n in enumerate(tensor.shape)]
        self.feeds[name] = to_numpy(tensor)
        return self.builder.placeholder(name, ferrule.TensorSpec(shape, tensor.dtype))

    def place_size(self, number):
        if self.form != SYMBOLIC:
            return number
        ruler = self.place(varying(torch.zeros(number), 0))
        return self.builder.call_operator(aten.sym_size.int, (ruler, 0))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if not isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return function(*args, **kwargs or {})
        args, kwargs = tree_map(
            lambda x: self.place(constant(x)) if isinstance(x, torch.Tensor) else x, (args, kwargs or {})
        )
        return _unpacked(self.builder.call_operator(function, args, kwargs))


def _unpacked(value):
    if value.kind == "list":
        return [_unpacked(item) for item in value]
    return None if value.kind == "none" else value


def _operands(args, kwargs):
    """Every tensor as an operand. One that is passed twice stays one."""
    tensors = {id(x): _Operand(x) for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)}
    args, kwargs = tree_map(lambda x: tensors.get(id(x), x), (args, kwargs))
    operands = list(dict.fromkeys(x for x in tree_leaves((args, kwargs)) if isinstance(x, _Operand)))
    return operands, args, kwargs


def _call(function, args, kwargs, tensors, size_of):
    def filled(x):
        if isinstance(x, _Size):
            return size_of(x.number)
        return tensors[x] if isinstance(x, _Operand) else x

    results = function(*tree_map(filled, args), **tree_map(filled, kwargs))
    return [result for result in tree_leaves(results) if result is not None]


def _run_in_ferrule(function, args, kwargs, operands, form, changed=()):
    """Returns the results, and what the `changed` operands have become."""
    recorder = _Recorder(form)
    placed = {operand: recorder.place(operand, operand in changed) for operand in operands}
    with recorder:
        results = _call(function, args, kwargs, placed, recorder.place_size)
    # A program needs an output, which an assertion does not give.
    outputs = results or [recorder.place(constant(torch.zeros(1)))]
    names = [f"y{i}" for i in range(len(outputs))]
    recorder.builder.output(outputs, targets=names)
    instance = ferrule.compile(recorder.builder).instance()
    got = instance.run(recorder.feeds)
    for name, result in zip(names, outputs, strict=True):
        _assert_as_inferred(got[name], result)
    after = instance.state | {name.removesuffix(".mutated"): value for name, value in got.items()}
    changes = {operand: after[value.name] for operand, value in placed.items() if value.name in after}
    return [got[name] for name in names[: len(results)]], changes


def _assert_as_inferred(array, value):
    if value.kind == "tensor":
        sizes = [e if isinstance(e, int) else n for e, n in zip(value.shape, array.shape, strict=True)]
        assert (value.dtype, sizes) == (array.dtype.name, list(array.shape))


def run(function, *args, form=FIXED, **kwargs):
    """Ferrule's results alone, as a list of arrays, for what torch cannot judge."""
    operands, args, kwargs = _operands(args, kwargs)
    return _run_in_ferrule(function, args, kwargs, operands, form)[0]


@dataclass(frozen=True, init=False, eq=False)
class Case:
    """A call of an overload, or of a function that calls several through torch.ops."""

    op: object
    args: tuple
    kwargs: dict
    forms: tuple = FORMS
    tolerance: float | None = None

    def __init__(self, op, /, *args, **kwargs):
        self.__dict__.update(op=op, args=args, kwargs=kwargs)

    def _with(self, **settings):
        case = Case(self.op)
        case.__dict__.update(self.__dict__, **settings)
        return case

    def only(self, *forms):
        return self._with(forms=forms)

    def within(self, tolerance):
        return self._with(tolerance=tolerance)

    @property
    def target(self):
        """As "aten::add.Tensor" or "aten::relu"."""
        return self.op.name() if isinstance(self.op, torch._ops.OpOverload) else self.op.__name__

    def check(self):
        operands, args, kwargs = _operands(self.args, self.kwargs)
        copies = {operand: operand.tensor.detach().clone() for operand in operands}
        expected = _call(self.op, args, kwargs, copies, int)
        changed = [
            operand
            for operand, copy in copies.items()
            if copy._version > 0 or to_numpy(copy).tobytes() != to_numpy(operand.tensor).tobytes()
        ]
        for form in self.forms:
            try:
                got, changes = _run_in_ferrule(self.op, args, kwargs, operands, form, changed)
                assert len(got) == len(expected), "the number of results differs"
                for i, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
                    assert_same(ours, theirs, self.tolerance, f"result {i}")
                for i, operand in enumerate(operands):
                    if operand in changes or operand in changed:
                        ours = changes.get(operand, to_numpy(operand.tensor))
                        assert_same(ours, copies[operand], self.tolerance, f"tensor {i} after the call")
            except (AssertionError, ferrule.Error) as error:
                error.add_note(f"in the {form} form of {self}")
                raise

    def check_refused(self, match):
        """Ferrule fails, when it builds, compiles or runs, with a message that `match` finds."""
        for form in self.forms:
            with pytest.raises(ferrule.Error, match=match):
                run(self.op, *self.args, form=form, **self.kwargs)

    def __repr__(self):
        parts = [*map(_shown, self.args), *(f"{name}={_shown(x)}" for name, x in self.kwargs.items())]
        return f"{self.target}({', '.join(parts)})"


def _shown(x):
    x = x.tensor if isinstance(x, _Operand) else x
    if isinstance(x, list | tuple):
        return f"[{', '.join(map(_shown, x))}]"
    if isinstance(x, torch.Tensor):
        return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}"
    return f"size({x.number})" if isinstance(x, _Size) else repr(x)


def check(op, /, *args, **kwargs):
    Case(op, *args, **kwargs).check()


def each_case(cases):
    """Gives a test each of a table's cases as `case`, with ids such as add.Tensor-2."""
    cases, seen, ids = list(cases), Counter(), []
    for case in cases:
        ids.append(f"{case.target.removeprefix('aten::')}-{seen[case.target]}")
        seen[case.target] += 1
    return pytest.mark.parametrize("case", cases, ids=ids)


def cases_in(module):
    """Those of a test module's tables. A table is a global list of cases."""
    tables = [table for table in vars(module).values() if isinstance(table, list | tuple)]
    return [case for table in tables for case in table if isinstance(case, Case)]
