"""Changes in place, through views and on state, against torch."""

import itertools
import random

import pytest
import torch

import ferrule
from operator_harness import Case, assert_same, aten, each_case, integers, normal, to_numpy


def a_view(rng, x):
    """An operator and its further arguments, for a view of `x` in which no two elements are one."""
    if x.dim() == 0:
        return aten.unsqueeze.default, (0,)
    axis = rng.randrange(-x.dim(), x.dim())
    extent = x.shape[axis]
    start = rng.randrange(extent)
    length = rng.randint(1, extent - start)
    views = [
        (
            aten.slice.Tensor,
            (axis, start - extent, rng.choice([start + length, 2**63 - 1]), rng.randint(1, 2)),
        ),
        (aten.narrow.default, (axis, start, length)),
        (aten.select.int, (axis, rng.randrange(-extent, extent))),
        (aten.permute.default, (rng.sample(range(x.dim()), x.dim()),)),
        (aten.unsqueeze.default, (axis,)),
        (aten.split_with_sizes.default, ([length, extent - length], axis)),
        (aten.unfold.default, (axis, length, length + rng.randint(0, 1))),
        (aten.unflatten.int, (axis, [-1, rng.choice([n for n in range(1, extent + 1) if extent % n == 0])])),
        (aten.view.default, ([-1],)) if x.is_contiguous() else (aten.transpose.int, (0, axis)),
        (aten.to.dtype, (x.dtype,)),
    ]
    if x.dim() > 1:
        offset = rng.randrange(1 - x.shape[0], x.shape[1])
        views.append((aten.diagonal.default, (offset,)))
    return rng.choice(views if x.dim() < 5 else views[:3])


def a_view_or_a_copy(rng, x):
    """Only torch's strides tell which."""
    return rng.choice(
        [(aten.reshape.default, ([-1],)), (aten.contiguous.default, ()), a_view(rng, x), a_view(rng, x)]
    )


def a_change(rng, x):
    changes = [
        (aten.add_.Tensor, (normal(*x.shape[1:], seed=rng.random()),)),
        (aten.mul_.Tensor, (rng.uniform(-2, 2),)),
        (aten.copy_.default, (integers(*x.shape, seed=rng.random()),)),
        (aten.masked_fill_.Scalar, (normal(*x.shape, seed=rng.random()) > 0, rng.random())),
    ]
    if x.dim() > 0:
        index = torch.tensor([rng.randrange(x.shape[0]) for _ in range(2)])
        changes.append((aten.index_put_.default, ([index], normal(seed=rng.random()), True)))
    return rng.choice(changes)


def random_chain(seed, views=a_view):
    """A function of one tensor, which gives every view that it took, as it is in the end."""
    rng = random.Random(seed)
    start = normal(*(rng.randint(2, 6) for _ in range(rng.randint(1, 3))), seed=seed)
    steps = []

    def apply(step, tensors):
        op, args, target = step
        result = op(tensors[target], *args)
        tensors.append(result[0] if isinstance(result, list) else result)

    trial = [start.clone()]
    for _ in range(12):
        target = rng.choice([-1, rng.randrange(len(trial))])
        steps.append((*rng.choice([views, views, a_change])(rng, trial[target]), target))
        apply(steps[-1], trial)

    def chain(x):
        tensors = [x]
        for step in steps:
            apply(step, tensors)
        return [aten.clone.default(tensor) for tensor in tensors]

    chain.steps = [(op.name(), target) for op, _, target in steps]
    return chain, start


@pytest.mark.parametrize("seed", range(60))
def test_random_chain_of_views_and_changes(seed):
    chain, start = random_chain(seed)
    print(chain.steps)
    Case(chain, start).check()


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def compiled_export(function, x):
    return ferrule.compile(torch.export.export(Calling(function), (x.clone(),)))


def check_export(function, x):
    got = compiled_export(function, x).instance().run([to_numpy(x)])
    changed = x.clone()
    expected = function(changed)
    assert ("x.mutated" in got) == (changed._version > 0)
    assert_same(got.pop("x.mutated", to_numpy(x)), changed)
    for ours, theirs in zip(got.values(), expected, strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("seed", range(15))
def test_exported_chain_of_views_and_copies(seed):
    check_export(*random_chain(seed, a_view_or_a_copy))


def test_changing_a_converted_input_leaves_the_input_alone():
    check_export(
        lambda x: [
            x.to(torch.float32).sub_(0.5),
            x.to(torch.uint8, copy=True).add_(1),
            x.type_as(torch.zeros(1)).neg_(),
        ],
        integers(3, 4, dtype=torch.uint8),
    )


def test_strides_count_in_torchs_own_layout():
    def overlapping(x):
        turned = x.permute(2, 0, 1) * 2
        return [turned.as_strided([3, 4], [5, 2]), turned[1].as_strided([2, 2], [1, 7])]

    check_export(overlapping, normal(2, 3, 4))
    with pytest.raises(ferrule.Error, match="not row-major"):
        compiled_export(lambda x: (x.t() * 2).as_strided([2], [3]).add_(1), normal(3, 4))


def write_through_other_bits(x):
    bits = aten.view.dtype(aten.select.int(x, 0, 1), torch.uint8)
    aten.fill_.Scalar(aten.slice.Tensor(bits, 0, 1, None, 4), 3)
    return aten.clone.default(bits)


def write_through_strides(x):
    row = aten.select.int(x, 0, 1)
    aten.add_.Tensor(aten.as_strided.default(row, [2, 2], [5, 2]), 1)
    return aten.clone.default(row)


def write_through_unmarked_views(x, y):
    aten.add_.Tensor(aten.atleast_3d.default(x), 1)
    return aten.neg_.default(aten.broadcast_tensors.default([x, y])[1])


def write_to_copies(x):
    copies = [
        aten.slice_copy.Tensor(x, 0, 1),
        aten.as_strided_copy.default(x, [2], [3]),
        aten.t_copy.default(x),
        aten.flip.default(x, [0]),
    ]
    return [aten.add_.Tensor(copy, 1) for copy in copies] + [aten.clone.default(x)]


def move_the_start_later(x, start):
    part = aten.narrow.Tensor(x, 0, start, 1)
    aten.add_.Tensor(start, 1)
    aten.neg_.default(x)
    return aten.clone.default(part)


def fill_an_expanded_row(x):
    aten.fill_.Scalar(aten.expand.default(aten.select.int(x, 0, 0), [2, -1]), 7)
    return aten.clone.default(x)


ALIASES = [
    Case(write_through_other_bits, normal(3, 4)),
    Case(write_through_strides, normal(3, 4)),
    Case(write_through_unmarked_views, normal(4), normal(3, 4)),
    Case(write_to_copies, normal(3, 4)),
    Case(move_the_start_later, normal(3, 4), torch.tensor(1)),
    Case(fill_an_expanded_row, normal(3, 4)),
]


@each_case(ALIASES)
def test_aliases(case):
    case.check()


def by_index_copy(cache, rows, places):
    return cache.index_copy_(2, places, rows)


def by_index_put(cache, rows, places):
    cache[:, :, places] = rows
    return cache


def by_narrow(cache, rows, places):
    start = places[0].item()
    torch._check(start >= 0)
    torch._check(start + rows.shape[2] <= cache.shape[2])
    cache.narrow(2, start, rows.shape[2]).copy_(rows)
    return cache


def by_slice(cache, rows, places):
    start = places[0].item()
    torch._check(start >= 0)
    torch._check(start + rows.shape[2] <= cache.shape[2])
    cache[:1, :, start : start + rows.shape[2]] = rows[:1]
    return cache


def at_a_fixed_place(cache, rows, places):
    cache[:, :, 3:5] = rows
    return cache


def in_two_halves(cache, rows, places):
    cache[0].index_copy_(1, places, rows[0])
    cache[1, :, places] = rows[1]
    return cache


class Cached(torch.nn.Module):
    def __init__(self, write):
        super().__init__()
        self.write = write
        self.register_buffer("cache", normal(2, 3, 16, 4))

    def forward(self, rows, places):
        return rows @ self.write(self.cache, rows, places).mT


FORMS = {
    "in_place": lambda exported: exported,
    "functional": lambda exported: exported.run_decompositions({}),
    "core": lambda exported: exported.run_decompositions(),
}
WRITES = [by_index_copy, by_index_put, by_narrow, by_slice, at_a_fixed_place]


# In the core form, torch itself turns a write to a selected half into a choice over the whole.
@pytest.mark.parametrize(
    ("write", "form"),
    [*itertools.product(WRITES, FORMS), (in_two_halves, "in_place"), (in_two_halves, "functional")],
)
def test_a_cache_is_patched_and_not_copied(write, form):
    calls = [(normal(2, 3, 2, 4, seed=start), torch.arange(start, start + 2)) for start in (0, 2, 9, 14)]
    exported = torch.export.export(Cached(write), calls[0])
    program = ferrule.compile(FORMS[form](exported))
    assert [state["update"] for state in program.summary()["methods"][0]["state"]] == ["patch"]
    instance, module = program.instance(), Cached(write)
    for call in calls:
        (got,) = instance.run([to_numpy(x) for x in call]).values()
        assert_same(got, module(*call))
        assert_same(instance.state["cache"], module.cache)


def several_writes(seed, call, cache, rows, place):
    """Reads of the cache are taken between its writes, and may be used after later ones."""
    rng = random.Random(seed)
    reads, results = [], []
    for _ in range(3):
        layer = call(aten.select.int, cache, 0, rng.randrange(3))
        update = rng.choice([rows, rows, *reads])
        call(rng.choice([aten.index_copy_, aten.index_add_]).default, layer, 0, place, update)
        row = call(aten.narrow.default, rng.choice([layer, call(aten.select.int, cache, 0, 0)]), 0, 1, 1)
        reads.append(call(rng.choice([aten.clone, aten.neg, aten.fliplr]).default, row))
        results.append(call(aten.sum.dim_IntList, rng.choice([reads[-1], reads[-1], *reads]), [1]))
    return results


def test_several_writes_to_one_state():
    updates = set()
    for seed in range(40):
        cache = normal(3, 4, 5, seed=seed)
        builder = ferrule.ProgramBuilder(mode="aten")
        inputs = [
            builder.placeholder("cache", cache, "buffer"),
            builder.placeholder("rows", normal(1, 5)),
            builder.placeholder("place", integers(1)),
        ]
        builder.output(several_writes(seed, lambda op, *args, b=builder: b.call_operator(op, args), *inputs))
        program = ferrule.compile(builder)
        updates.add(program.summary()["methods"][0]["state"][0]["update"])
        instance = program.instance()
        for place in (1, 3, 1):
            feeds = [normal(1, 5, seed=place), torch.tensor([place])]
            got = instance.run([to_numpy(x) for x in feeds])
            expected = several_writes(seed, lambda op, *args: op(*args), cache, *feeds)
            for ours, theirs in zip(got.values(), expected, strict=True):
                assert_same(ours, theirs, name=f"a result of seed {seed}")
            assert_same(instance.state["cache"], cache, name=f"the state of seed {seed}")
    assert updates == {"patch", "swap"}


class SharingHeads(Cached):
    def forward(self, rows, places):
        cache = self.write(self.cache, rows, places)
        repeated = cache[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2)
        is_seen = torch.arange(cache.shape[2]) <= places[:, None]
        return torch.nn.functional.scaled_dot_product_attention(
            rows.repeat(1, 2, 1, 1), repeated, repeated, is_seen
        )


def test_attention_does_not_copy_a_cache_to_repeat_its_heads():
    module = SharingHeads(by_index_copy)
    module.cache = normal(2, 3, 512, 4)
    call = (normal(2, 3, 2, 4), torch.tensor([7, 8]))
    program = ferrule.compile(torch.export.export(module, call))
    assert program.summary()["methods"][0]["arena_bytes"] < module.cache.nbytes
    (got,) = program.instance().run([to_numpy(x) for x in call]).values()
    assert_same(got, module(*call))
