"""What torch.export gives besides operators: names, sizes, weights, state and control flow."""

import collections
import dataclasses
import io

import pytest
import torch
from torch import nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim, export
from torch.export.pt2_archive._package import package_pt2

import ferrule
from exported_support import Function, arrays, assert_calls_agree, check_both_routes, saved


def ports(program, side):
    return {port["name"]: port["shape"] for port in program.summary()["methods"][0][side]}


def batches(*counts, width=4):
    return [(torch.randn(count, width),) for count in counts]


class Named(nn.Module):
    def forward(self, X, pair, scale=2.0, *, extra, unset=None):  # noqa: N803
        return {"sum": X + pair[0] * scale, "none": None, "parts": [pair[1], extra["bias"] * 2]}


def test_names_of_inputs_and_outputs():
    a, b, c, d = torch.randn(4, 3).clone().unbind()
    exported = export(Named(), (a, (b, c), 3.0), {"extra": {"bias": d}, "unset": None})
    for source in (exported, saved(exported)):
        program = ferrule.compile(source)
        assert list(ports(program, "inputs")) == ["X", "pair_0", "pair_1", "extra_bias"]
        outputs = program.instance().run(arrays([a, b, c, d]))
        assert list(outputs) == ["sum", "parts_0", "parts_1"]
        torch.testing.assert_close([torch.tensor(y) for y in outputs.values()], [a + b * 3, c, d * 2])


def test_fields_name_outputs():
    @dataclasses.dataclass
    class Result:
        boxes: torch.Tensor
        scores: torch.Tensor

    torch.export.register_dataclass(Result)
    pair = collections.namedtuple("Pair", ["boxes", "scores"])
    for kind in (Result, pair):
        module = Function(lambda _, x, kind=kind: kind(x + 1, x * 2))
        assert list(ports(ferrule.compile(module, example_inputs=torch.ones(2)), "outputs")) == [
            "boxes",
            "scores",
        ]


def test_dimensions_keep_names_and_bounds():
    half = Dim("half", min=3, max=8)
    module = Function(lambda _, x, y: x[:, 1:].reshape(x.shape[0], -1, 2).sum(2) * y)
    calls = [(torch.randn(n, 2 * h + 1), torch.randn(n, h)) for n, h in [(2, 4), (1, 3), (5, 8)]]
    batch = Dim("batch", max=5)
    live, archived = check_both_routes(
        module, *calls, dynamic_shapes=(((batch, 2 * half + 1), (batch, half)),)
    )
    assert list(ports(live, "inputs").values()) == [["batch", "2*half+1"], ["batch", "half"]]
    for program in (live, archived):
        for n, width, h in [(6, 9, 4), (2, 11, 4), (2, 19, 9)]:
            with pytest.raises(ferrule.Error):
                program.instance().run(arrays([torch.ones(n, width), torch.ones(n, h)]))


def test_a_root_without_an_axis_keeps_its_name():
    exported = export(nn.ReLU(), (torch.ones(8),), dynamic_shapes=({0: 2 * Dim("half")},))
    assert ports(ferrule.compile(exported), "inputs") == {"input": ["2*half"]}


@pytest.mark.parametrize("strict", [False, True])
def test_a_size_that_would_take_another_branch_is_refused(strict):
    module = Function(lambda _, k, x: x + k if x.shape[0] % 3 == 0 else x - k)
    exported = export(module, (2, torch.ones(4)), dynamic_shapes=((None, {0: Dim.AUTO}),), strict=strict)
    for source in (exported, saved(exported)):
        instance = ferrule.compile(source).instance()
        assert instance.run(arrays(torch.ones(5)))["output"].tolist() == [-1] * 5
        with pytest.raises(ferrule.Error, match="exported only for inputs with"):
            instance.run(arrays(torch.ones(6)))


def test_an_integer_input():
    module = Function(lambda _, x, n: (x * n, n + 1))
    check_both_routes(module, (torch.randn(3), 4), (torch.randn(3), 7), dynamic_shapes=((None, Dim.DYNAMIC),))


def test_a_size_that_depends_on_data():
    check_both_routes(Function(lambda _, x: x[x > 0].exp()), *batches(3, 3, 3))


def test_kinds_of_weights():
    whole, loose = torch.randn(6, 8), torch.randn(4)
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight

    def forward(m, x):
        y = m.second(m.first(x)) @ m.turned + m.gaps + m.passing + loose + torch.tensor([1.0, 2, 3, 4])
        return torch.cat([y, m.empty]) * m.brain.float(), m.whole + 1, m.image * 2

    module = Function(
        forward,
        first=first,
        second=second,
        whole=whole,
        gaps=whole[2, 1::2],
        turned=torch.randn(4, 4).t(),
        empty=torch.empty(0, 4),
        brain=torch.randn(4).bfloat16(),
        image=torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
    )
    module.register_buffer("passing", torch.randn(4), persistent=False)
    check_both_routes(module, *batches(2))


def _accumulate(m, x):
    with torch.no_grad():
        m.total.add_(x)
        m.rows[1] = m.total[0]
    m.count += 1
    return m.total * m.count + m.rows


@pytest.mark.parametrize("is_functional", [False, True])
def test_changed_buffers_are_state(is_functional):
    module = Function(_accumulate, total=torch.randn(2, 4), rows=torch.randn(2, 4), count=torch.tensor(3))
    exported = export(module, *batches(2))
    exported = exported.run_decompositions() if is_functional else exported
    for source in (exported, saved(exported)):
        program = ferrule.compile(source)
        assert set(program.instance().state) == {"total", "rows", "count"}
        assert_calls_agree(program, module, batches(2, 2, 2))


def test_a_changed_input_is_an_output():
    exported = export(Function(lambda _, x: x.mul_(2) + 1), (torch.ones(2),))
    functional = exported.run_decompositions()
    for source in (exported, functional, saved(functional)):
        x = arrays(torch.ones(2))
        outputs = {name: y.tolist() for name, y in ferrule.compile(source).instance().run(x).items()}
        assert (outputs, x[0].tolist()) == ({"output": [3, 3], "args_0.mutated": [2, 2]}, [1, 1])


def test_state_that_shares_memory_is_refused():
    whole = torch.zeros(4)
    module = Function(lambda m, x: m.part.add_(x).sum() + m.whole, whole=whole, part=whole[:2])
    with pytest.raises(ferrule.Error, match='"part", which shares memory with "whole"'):
        ferrule.compile(module, example_inputs=torch.ones(2))


@pytest.mark.parametrize(
    "view",
    [
        lambda y: y.reshape(-1),
        lambda y: y.t().reshape(-1),
        lambda y: y.t().reshape(2, 2, 3),
        lambda y: y[:, ::2].flatten(),
        lambda y: y[:, :2].flatten(),
        lambda y: y.t().contiguous(),
        lambda y: y.contiguous(),
    ],
)
def test_a_write_reaches_the_base_only_through_a_view(view):
    def forward(_, x):
        y = x * 2
        view(y).add_(1)
        return y

    check_both_routes(Function(forward), *batches(3))


def test_cond():
    def forward(m, x):
        return torch.cond(x.sum() > 0, lambda x: (m.layer(x), x + 1), lambda x: (x.sin(), x * 3), (x,))

    calls = [(torch.rand(3, 4),), (-torch.rand(2, 4),)]
    check_both_routes(Function(forward, layer=nn.Linear(4, 4)), *calls, dynamic_shapes=(({0: Dim("n")},),))


def test_cond_on_a_size():
    module = Function(lambda _, x: torch.cond(x.shape[0] > 3, torch.cos, torch.sin, (x,)))
    check_both_routes(module, *batches(2, 5), dynamic_shapes=(({0: Dim("n")},),))


def test_while_loop():
    def forward(m, x, limit):
        return torch.while_loop(
            lambda i, y: i < limit, lambda i, y: (i + 1, m.layer(y).tanh()), (torch.tensor(0), x)
        )

    calls = [(torch.randn(2, 4), torch.tensor(limit)) for limit in (3, 0, 7)]
    _check_against_loop(Function(forward, layer=nn.Linear(4, 4)), calls)


def _check_against_loop(module, calls, **options):
    # Eager mode would compile each of these operators' bodies again.
    with torch.no_grad():
        exported = export(module, calls[0], **options)
    for source in (exported, saved(exported)):
        assert_calls_agree(ferrule.compile(source), exported.module(), calls)


def test_scan():
    def forward(m, x):
        def step(h, row):
            h = (h * m.decay + row).tanh()
            return h, (h.sum(), h * 2)

        return scan(step, torch.zeros(4), x)

    _check_against_loop(
        Function(forward, decay=torch.rand(4)), batches(3, 2, 6), dynamic_shapes=(({0: Dim("n")},),)
    )


def test_map():
    module = Function(lambda m, x: map_rows(lambda row, w: (row @ w).relu(), x, m.w), w=torch.randn(4, 5))
    _check_against_loop(module, batches(3, 2, 6), dynamic_shapes=(({0: Dim("n")},),))


@pytest.mark.parametrize("is_enabled", [False, True])
def test_autocast(is_enabled):
    def forward(m, x):
        with torch.autocast("cpu", torch.bfloat16, enabled=is_enabled):
            y = m.layer(x).relu()
        return y.float(), torch.tensor(y.dtype == torch.bfloat16), y.to(torch.bfloat16).float() - y.float()

    check_both_routes(
        Function(forward, layer=nn.Linear(4, 4)), *batches(3), tolerance=1e-2 if is_enabled else 1e-4
    )


def test_several_models_in_an_archive():
    modules = {"encode": nn.Linear(4, 2), "decode": nn.Linear(4, 3)}
    buffer, calls = io.BytesIO(), batches(2)
    package_pt2(buffer, exported_programs={name: export(m, calls[0]) for name, m in modules.items()})
    program = ferrule.compile(buffer.getvalue())
    assert program.methods == ["encode", "decode"]
    got = program.instance("decode").run(arrays(calls))["output"]
    torch.testing.assert_close(torch.tensor(got), modules["decode"](*calls[0]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda m, file: torch.save(m.state_dict(), file), "checkpoint from torch.save"),
        (lambda m, file: torch.save(m, file, _use_new_zipfile_serialization=False), "pickle.*torch.export"),
        (lambda m, file: torch.jit.save(torch.jit.script(m), file), "TorchScript"),
    ],
    ids=["checkpoint", "old checkpoint", "script"],
)
def test_torchs_other_files_are_named(write, message):
    buffer = io.BytesIO()
    write(nn.Linear(2, 2), buffer)
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(buffer.getvalue())


@pytest.mark.parametrize(
    "alias",
    [
        lambda x: x.type_as(x),
        lambda x: torch.nn.functional.dropout(x, training=False),
        lambda x: torch.einsum("ij->ji", x),
        lambda x: torch.einsum("ji", x),
        lambda x: torch.einsum("ii->i", x),
        lambda x: torch.einsum("ij->i", x),
    ],
    ids=["type_as", "dropout", "transposed", "implicit", "diagonal", "summed"],
)
def test_a_write_reaches_a_buffer_through_what_may_be_a_view(alias):
    def step(m, x):
        alias(m.total).add_(x)
        return m.total * 1

    check_both_routes(Function(step, total=torch.eye(3)), *[(torch.arange(3.0),)] * 2)
