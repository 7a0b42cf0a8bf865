"""ProgramBuilder with the objects of torch and ExecuTorch."""

import pytest
import torch
from executorch.backends.test import program_builder as theirs
from executorch.exir.dialects._ops import ops as exir_ops
from torch._subclasses import FakeTensorMode
from torch.export.graph_signature import InputKind, OutputKind

import ferrule
from operator_harness import CONSTANT, FIXED, SYMBOLIC, Case, assert_same, aten, check, each_case, normal


def results_of(source, *inputs):
    return list(ferrule.compile(source).instance().run([x.numpy() for x in inputs]).values())


def test_the_core_operators_are_those_that_torch_tags():
    tagged = set()
    for schema in torch._C._jit_get_all_schemas():
        namespace, name = schema.name.split("::")
        packet = getattr(aten, name, None) if namespace == "aten" and not schema.is_mutable else None
        op = getattr(packet, schema.overload_name or "default", None)
        if {torch.Tag.core, torch.Tag.view_copy} & set(getattr(op, "tags", ())):
            tagged.add(op.name().removeprefix("aten::"))
    assert ferrule._native.core_operators() == sorted(tagged)


def written_for_executorch(builder_type, mode, ops):
    builder = builder_type(mode=mode, _core_aten_ops_exception_list=[aten.silu.default])
    x = builder.placeholder(target="x", fake_tensor=normal(4, 3))
    weight = builder.placeholder("w", torch.nn.Parameter(normal(3, 2)), input_kind=InputKind.PARAMETER)
    total = builder.placeholder("total", normal(4, 2), InputKind.BUFFER)
    offset = builder.placeholder("offset", normal(2), InputKind.CONSTANT_TENSOR)
    y = builder.call_operator(op=ops.addmm.default, args=(offset, x, weight), kwargs={"alpha": 2})
    y = builder.call_operator(ops.add.Tensor, (builder.call_operator(ops.silu.default, (y,)), total))
    places = builder.call_getitem(value=builder.call_operator(ops.max.dim, (y, 1)), key=1)
    builder.output(
        results=[y, builder.call_operator(ops.neg.default, (x,)), places],
        output_kinds=[OutputKind.BUFFER_MUTATION, OutputKind.USER_INPUT_MUTATION, OutputKind.USER_OUTPUT],
        output_targets=["total", "x", None],
    )
    return builder.get_program()


@pytest.mark.parametrize(
    ("mode", "ops"),
    [(theirs.IrMode.ATEN, aten), (theirs.IrMode.EXIR, exir_ops.edge.aten)],
    ids=["aten", "edge"],
)
def test_code_for_executorchs_builder_gives_the_same_program(mode, ops):
    reference = written_for_executorch(theirs.ProgramBuilder, mode, ops)
    program = written_for_executorch(ferrule.ProgramBuilder, mode, ops)
    assert (list(program.state_dict), list(program.constants)) == (
        list(reference.state_dict),
        list(reference.constants),
    )
    instance = ferrule.compile(program).instance()
    weight, total = reference.state_dict.values()
    for seed in range(3):
        x = normal(4, 3, seed=seed)
        total, changed, places = reference.graph_module(x, weight, total, reference.constants["offset"])
        got = instance.run([x.numpy()])
        assert_same(got["getitem"], places)
        assert_same(got["x.mutated"], changed)
        assert_same(instance.state["total"], total)


def test_fake_tensors_stand_for_user_inputs_only():
    with FakeTensorMode():
        fake = torch.empty(2, 3, dtype=torch.bfloat16)
    builder = ferrule.ProgramBuilder()
    x = builder.placeholder("x", fake)
    assert (x.dtype, x.shape) == ("bfloat16", (2, 3))
    for tensor in fake, torch.empty(2, device="meta"):
        with pytest.raises(ferrule.Error, match="has no values"):
            builder.placeholder("w", tensor, InputKind.PARAMETER)
    with pytest.raises(ferrule.Error, match="complex64"):
        builder.placeholder("z", torch.zeros(2, dtype=torch.complex64))
    with pytest.raises(ferrule.Error, match="TOKEN"):
        builder.placeholder("token", fake, InputKind.TOKEN)


def test_symbolic_sizes_keep_their_bounds():
    batch = torch.export.Dim("batch", min=3, max=9)
    exported = torch.export.export(torch.nn.ReLU(), (normal(4, 6),), dynamic_shapes=[{0: batch}])
    fake = next(iter(exported.graph.nodes)).meta["val"]
    for value, extent in (fake, fake.shape[0]), (ferrule.TensorSpec([batch, 6], torch.float32), "batch"):
        builder = ferrule.ProgramBuilder()
        x = builder.placeholder("x", value)
        builder.output([builder.call_operator(aten.view.default, (x, [-1, extent]))])
        assert builder.get_program().dims == {x.shape[0]: (3, 9)}
        assert_same(results_of(builder, normal(7, 6))[0], normal(7, 6).view(-1, 7))


def test_an_unbounded_dimension_has_no_bounds():
    builder = ferrule.ProgramBuilder()
    builder.output([builder.placeholder("x", ferrule.TensorSpec([torch.export.Dim("n")]))])
    assert builder.get_program().dims == {}


def test_weights_may_have_any_strides_and_type():
    weight = normal(1, 3, 2, 2, dtype=torch.bfloat16).to(memory_format=torch.channels_last)
    builder = ferrule.ProgramBuilder()
    builder.output([builder.placeholder("w", weight, "parameter")])
    assert_same(results_of(builder)[0], weight, tolerance=0)


def test_packets_devices_layouts_and_formats():
    check(aten.add, normal(3), 2)
    check(aten.sum, normal(3, 2), 1, dtype=torch.float64)
    check(aten.ones.default, [2], dtype=torch.int8, layout=torch.strided, device=torch.device("cpu"))
    check(aten.clone.default, normal(1, 2, 3, 4), memory_format=torch.channels_last)


def changed_through(view):
    def chain(x):
        aten.add_.Tensor(view(x), 1)
        return aten.neg.default(x)

    chain.__name__ = view.__name__.strip("<>")
    return Case(chain, normal(4, 6))


def shape_changed_in_place(x):
    y = aten.neg.default(x)
    same = aten.abs_.default(y)
    aten.unsqueeze_.default(y, 0)
    return aten.neg.default(y), aten.neg.default(same)


SHARED = [
    changed_through(lambda x: aten.reshape.default(x, [-1])),
    changed_through(lambda x: aten.reshape.default(aten.t.default(x), [3, 2, 4])).only(FIXED),
    changed_through(lambda x: aten.flatten.using_ints(aten.slice.Tensor(x, 0, 1, 3))),
    changed_through(lambda x: aten.contiguous.default(x)),
    changed_through(lambda x: aten.reshape.default(aten.select.int(x, 1, 2), [-1])),
    Case(shape_changed_in_place, normal(2, 3)),
]

COPIED = [
    changed_through(lambda x: aten.reshape.default(aten.t.default(x), [-1])),
    changed_through(lambda x: aten.flatten.using_ints(aten.slice.Tensor(x, 1, 1, 3))),
    changed_through(lambda x: aten.contiguous.default(aten.t.default(x))),
    changed_through(lambda x: aten.ravel.default(aten.select.int(x, 1, 2))),
]


@each_case(SHARED)
def test_memory_is_shared_where_torch_shares_it(case):
    case.check()


@each_case(COPIED)
def test_memory_is_copied_where_torch_copies_it(case):
    case.only(FIXED, CONSTANT).check()
    # With an extent of 1, torch would share it.
    case.only(SYMBOLIC).check_refused("either shares or copies")


def test_what_rests_on_unknown_strides_is_refused():
    def turned(x):
        return aten.neg.default(aten.t.default(x))

    changed_through(lambda x: aten.reshape.default(turned(x), [-1])).check_refused("either shares or copies")
    Case(lambda x: aten.as_strided.default(turned(x), [3], [1]), normal(2, 3)).check_refused(
        "may not be row-major"
    )
    check(lambda x: aten.reshape.default(turned(x), [-1]), normal(2, 3))
    plain = {"memory_format": torch.contiguous_format}
    check(lambda x: aten.as_strided.default(aten.clone.default(turned(x), **plain), [3], [1]), normal(2, 3))


@pytest.mark.parametrize(
    "wrong",
    [
        aten.abs.default,
        aten.neg_.default,
        aten.sum.default,
        lambda x: aten._to_copy.default(x, dtype=torch.float64),
    ],
    ids=["values", "in_place", "shape", "type"],
)
def test_the_harness_notices_a_difference(wrong):
    def two_faced(x):
        return aten.neg.default(x) if isinstance(x, torch.Tensor) else wrong(x)

    with pytest.raises(AssertionError):
        check(two_faced, normal(8))
