""".pt2 and .pte files that are made to recurse, to grow or to be built without end."""

import itertools

import numpy as np
import pytest

import ferrule
import pte_files
from pt2_archives import files, meta, model, node, tensor, zipped

X = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)
WRAPPER = "higher_order.wrap_with_set_grad_enabled"
TRUE = {"as_bool": True}


def graph(inputs: list[str], *nodes: dict, **recorded: dict) -> dict:
    """As an argument. It returns `y`."""
    lists = {"inputs": [tensor(name) for name in inputs], "outputs": [tensor("y")], "nodes": list(nodes)}
    return {"as_graph": {"name": "body", "graph": lists | {"tensor_values": recorded}}}


def listed(*items: dict | list) -> dict:
    return {"as_tensors": list(items)}


def region(target: str, **arguments: dict) -> dict:
    return node("y", f"higher_order.{target}", **arguments) | {"is_hop_single_tensor_return": False}


def archive_of(*nodes: dict) -> bytes:
    program = model()
    program["graph_module"]["graph"]["nodes"] = list(nodes)
    return zipped(files(program))


def padding_named_like_a_type() -> bytes:
    return archive_of(
        node(
            "y",
            "aten.pad.default",
            self=tensor("x"),
            pad={"as_ints": [1, 1]},
            mode={"as_string": "complex64"},
        )
    )


def graph_that_calls_itself() -> bytes:
    again = graph(
        ["f"], region("cond", pred=TRUE, yes=tensor("f"), no=tensor("f"), operands=listed(tensor("f")))
    )
    return archive_of(region("cond", pred=TRUE, yes=again, no=again, operands=listed(again)))


def list_that_doubles() -> bytes:
    names = ["x", *(f"list_{i}" for i in range(60)), "y"]
    return archive_of(
        *(
            node(after, "_operator.getitem", a=listed([tensor(before)] * 2), b={"as_int": 0})
            for before, after in itertools.pairwise(names)
        )
    )


def operand_that_doubles() -> bytes:
    inner = node("y", "aten.neg.default", self=tensor("x"))
    for _ in range(50):
        inner = node("y", WRAPPER, on=TRUE, body=graph(["x"], inner), x=listed(tensor("x"), tensor("x")))
    return archive_of(inner)


def nested_maps(depth: int) -> bytes:
    """Each gives `x` once for each of its two rows."""
    inner = node("y", "aten.neg.default", self=tensor("x"))
    for _ in range(depth):
        inner = region(
            "map_impl", f=graph(["row", "x"], inner), xs=listed(tensor("x")), rest=listed(tensor("x"))
        )
    return archive_of(inner)


def stacks_in_one_place() -> bytes:
    m = pte_files.Method()
    x, i = m.input([2]), m.value(0)
    stacks = [m.tensor([3, 2], at=16) for _ in range(2)]
    m.move(0, i)
    head = m.here()
    for stack in stacks:
        m.copy_row(stack, x, i)
    m.prim("add", i, 1, i)
    m.jump_unless(m.prim("eq", i, 3, False), head)
    return pte_files.program(m.returning(*stacks))


REFUSED = {
    'no mode "complex64"': padding_named_like_a_type,
    '"f" cannot be a graph': graph_that_calls_itself,
    '"list_1" cannot be .* a list of lists': list_that_doubles,
    '"x" stands for a list': operand_that_doubles,
    "loops nest more than 8 deep": lambda: nested_maps(40),
    "stacks rows in memory": stacks_in_one_place,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message: str) -> None:
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(REFUSED[message]())


def test_loops_may_nest() -> None:
    got = ferrule.compile(nested_maps(3)).instance().run([X])["output"]
    np.testing.assert_array_equal(got, np.broadcast_to(-X, (2, 2, 2, 2, 3)))


def test_autocast_does_not_convert_what_is_viewed_as_another_type() -> None:
    float16 = {"as_scalar_type": 6}
    view = node("y", "aten.view.dtype", self=tensor("x"), dtype=float16)
    body = graph(["x"], view, x=meta((2, 3)), y=meta((2, 6), dtype=6))
    mode = {"device": {"as_string": "cpu"}, "dtype": float16, "on": TRUE, "cache": TRUE}
    archive = archive_of(node("y", "higher_order.wrap_with_autocast", **mode, body=body, x=tensor("x")))
    x = np.arange(1, 13, dtype=np.float16).reshape(2, 6)
    np.testing.assert_array_equal(ferrule.compile(archive).instance().run([x.view(np.float32)])["output"], x)
