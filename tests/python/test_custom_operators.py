"""Users' own operators, on ONNX nodes of a custom domain."""

import sys
import threading

import numpy as np
import pytest

import ferrule
from ferrule import runners
from ferrule.custom import Type, maximum, minimum, register_operator, require_equal
from seeded import normal
from support import BUILD, ROOT, command_error, floats, parse_model, run_command, run_program, save_model

HEADER = '<ir_version: 10, opset_import: ["" : 18, "test" : 1, "example" : 1]>'
SCALED = "g (float[N, 4] x) => (float[N, 4] y) { a = Neg(x) b = test.scale<factor = 3.0>(a) y = Relu(b) }"
X = normal(3, 4)


def model(text):
    return parse_model(HEADER + text)


def same_type(x, **attributes):
    return x


def unary(sizes=same_type, kernel=lambda x: x, shape="N"):
    register_operator("test::unary(Tensor x) -> Tensor", sizes, kernel)
    return ferrule.compile(model(f"g (float[{shape}] x) => (float[M] y) {{ y = test.unary(x) }}"))


@pytest.fixture(autouse=True)
def scale():
    register_operator(
        "test::scale(Tensor x, float factor=2.0) -> Tensor", same_type, lambda x, factor: x * factor
    )


def test_it_runs_between_other_nodes_at_any_size_and_from_its_file():
    instance = ferrule.load(bytes(ferrule.compile(model(SCALED)))).instance()
    for rows in 3, 0, 1:
        np.testing.assert_array_equal(instance.run([X[:rows]])["y"], np.maximum(-X[:rows] * 3, 0))


def test_every_kind_of_attribute_reaches_both_functions():
    seen = []
    register_operator(
        "test::note(Tensor x, int i, float f, bool b, str s, int[] js, float[] gs, ScalarType t, Scalar n, "
        'Scalar r, int? none=None, int[] empty=[], *, str late="12345678") -> Tensor',
        lambda x, **attributes: seen.append(attributes) or x,
        lambda x, **attributes: seen.append(attributes) or x,
    )
    given = 'i = -3, f = 0.5, b = 1, s = "é", js = [1, 2], gs = [0.25], t = 7, n = 2, r = 1.5'
    ferrule.compile(model(f"g (float[1] x) => (float[1] y) {{ y = test.note<{given}>(x) }}")).instance().run(
        [floats(1)]
    )
    expected = {"i": -3, "f": 0.5, "b": True, "s": "é", "js": (1, 2), "gs": (0.25,), "t": np.dtype("int64")}
    expected |= {"n": 2, "r": 1.5, "none": None, "empty": (), "late": "12345678"}
    for attributes in seen[0], seen[-1]:
        assert repr(sorted(attributes.items())) == repr(sorted(expected.items()))


def test_lists_inputs_left_out_and_several_results():
    def sizes(bias, *parts):
        rows = sum(part.shape[0] for part in parts)
        return [Type(np.float32, [rows]), Type(np.int64, []), Type(bool, [minimum(rows // 2, maximum(2, 1))])]

    def kernel(bias, *parts):
        joined = np.concatenate(parts) + (0 if bias is None else bias)
        return joined, np.int64(len(parts)), joined[: min(len(joined) // 2, 2)] > 1

    register_operator("test::join(Tensor? bias, Tensor[] parts) -> (Tensor, Tensor, Tensor)", sizes, kernel)
    text = """g (float[A] a, float[B] b, float c) => (float[T] y, int64 n, bool[U] m, float[A] z) {
        y, n, m = test.join("", a, b, a)
        z = test.join(c, a)
    }"""
    got = ferrule.compile(model(text)).instance().run([floats(1, 2), floats(3), np.float32(10)])
    assert [each.tolist() for each in got.values()] == [[1, 2, 3, 1, 2], 3, [False, True], [11, 12]]


def test_nodes_that_differ_only_in_attributes_stay_apart_and_constants_are_not_folded():
    text = """g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
        a = test.scale<factor = 3.0>(w)
        b = test.scale(w)
        y = Sum(a, b, x)
    }"""
    assert ferrule.compile(model(text)).instance().run([floats(0, 1)])["y"].tolist() == [5, 11]


def test_halves_reach_the_kernel_as_they_are():
    program = ferrule.compile(model("g (float16[2] x) => (float16[2] y) { y = test.scale(x) }"))
    assert program.instance().run([np.float16([1, 2])])["y"].tolist() == [2, 4]


def test_it_runs_inside_a_loop():
    text = """g (int64 n, float[2] x) => (float[2] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
            on = Identity(go)
            w = test.scale(v)
        }>
    }"""
    assert ferrule.compile(model(text)).instance().run([3, floats(1, 2)])["y"].tolist() == [8, 16]


def test_a_condition_on_sizes_is_checked_as_early_as_it_can_be():
    def sizes(a, b):
        return Type(a.dtype, [require_equal(a.shape[0], b.shape[0], "the lengths")])

    register_operator("test::add(Tensor a, Tensor b) -> Tensor", sizes, np.add)
    source = model("g (float[A] a, float[B] b) => (float[C] y) { y = test.add(a, b) }")
    with pytest.raises(ferrule.Error, match=r'"y" \(add\).*the lengths must be equal, but are 2 and 3'):
        ferrule.compile(source, shapes={"a": (2,), "b": (3,)})
    instance = ferrule.compile(source).instance()
    with pytest.raises(ferrule.Error, match="the lengths must be equal, but are 1 and 2"):
        instance.run([floats(1), floats(1, 2)])
    assert instance.run([floats(1), floats(2)])["y"] == 3


def test_a_size_that_turns_negative_fails_the_call():
    with pytest.raises(ferrule.Error, match="negative size -2"):
        unary(lambda x: Type(x.dtype, [x.shape[0] - 3])).instance().run([floats(1)])


@pytest.mark.parametrize("backend", ["xnnpack", "remote"])
def test_other_backends_leave_it_alone(backend):
    summary = ferrule.compile(model(SCALED), backend=backend, place={"Neg": backend}).summary()
    assert "registered kernel" in str(summary["refusals"])
    with pytest.raises(ferrule.Error, match="cannot take it"):
        ferrule.compile(model(SCALED), place={"*": backend})
    with pytest.raises(ferrule.Error, match="calls test::scale cannot have a fallback"):
        ferrule.compile(model(SCALED), place={"Neg": backend}, fallback=True)


def test_it_runs_beside_another_backend():
    program = ferrule.compile(model(SCALED), place={"Neg": "xnnpack", "Relu": "xnnpack"})
    np.testing.assert_array_equal(program.instance().run([X])["y"], np.maximum(-X * 3, 0))


def test_rows_and_time_are_not_traced_through_it():
    (method,) = ferrule.compile(model(SCALED)).summary()["methods"]
    assert "(scale)" in method["batching"]["why_not_batched"]
    with pytest.raises(ferrule.Error, match=r"\(scale\)"):
        ferrule.compile(model(SCALED), stream={"x": 0})


def test_without_its_kernel_a_file_is_inspected_but_not_run(folder):
    program = unary(kernel=None)
    program.save("m.fer")
    missing = 'needs a kernel for the operator "test::unary"'
    with pytest.raises(ferrule.Error, match=missing):
        program.instance()
    with pytest.raises(ferrule.Error, match=missing):
        ferrule.load("m.fer")
    assert missing in command_error("run", "m.fer")
    assert "test::unary" in run_command("inspect", "m.fer").stdout
    assert "unsupported operator: test.scale" in command_error("run", save_model("m.onnx", model(SCALED)))


def test_a_loaded_program_keeps_its_kernel():
    first = unary(kernel=lambda x: x + 1)
    second = unary(kernel=lambda x: x + 2)
    assert [each.instance().run([floats(0)])["y"] for each in (first, second)] == [1, 2]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("plain(Tensor x) -> Tensor", "namespace of your own"),
        ("ferrule::program(Tensor x) -> Tensor", "namespace of your own"),
        ("aten::linear(Tensor x) -> Tensor", "built in"),
        ("test::bad(Tensor(a!) x) -> Tensor", "changed in place"),
        ("test::bad(Tensor[] a, Tensor[] b) -> Tensor", "second list"),
        ("test::bad(Tensor x, str[] names) -> Tensor", "names must be"),
        ("test::bad(Tensor x)", "must end in"),
        ("test::bad(Tensor x) -> ()", "must end in"),
        ("test::bad(Tensor x) -> (Tensor, int)", "must end in"),
        ("test::bad(Tensor x", "not closed"),
    ],
)
def test_a_bad_schema_is_refused(schema, message):
    with pytest.raises(ferrule.Error, match=message):
        register_operator(schema, same_type)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("test.scale<factr = 1.0>(x)", '"factr" is not known'),
        ('test.scale<factor = "a">(x)', '"factor" must be a number'),
        ("test.scale(x, x)", "it has 2 inputs"),
        ("test.scale()", "input 0 is missing"),
    ],
)
def test_a_node_that_does_not_fit_the_schema_is_refused(node, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(model(f"g (float[1] x) => (float[1] y) {{ y = {node} }}"))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        (lambda x: 1 / 0, r"ZeroDivisionError: .*test_custom_operators.py:\d+"),
        (lambda x: None, "must return a Type"),
        (lambda x: [x, x], "gives 2 results, but its schema has 1"),
        (lambda x: Type(complex, [1]), "complex128"),
        (lambda x: Type(x.dtype, [1.5]), "must be an integer or a formula"),
        (lambda x: Type(x.dtype, [-1]), "negative size"),
        (lambda x: Type(x.dtype, [x.shape[0] // 0]), "divided by 0"),
        (lambda x: x if x.shape[0] else None, "neither true nor false"),
    ],
)
def test_a_bad_size_rule_is_an_error_at_its_node(sizes, message):
    with pytest.raises(ferrule.Error, match=r'"y" \(unary\): its size rule.*' + message):
        unary(sizes)


KEPT = []


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x: {}["key"], r"KeyError: 'key' \(.*test_custom_operators.py:\d+"),
        (lambda x: None, "returned 0 arrays"),
        (lambda x: x[:1], r"is float32\[1\], where its size rule gave float32\[2\]"),
        (lambda x: x.astype(float), r"is float64\[2\]"),
        (lambda x: x.fill(0), "read-only"),
        (lambda x: KEPT.append(x[1:]) or x, "kept an input"),
    ],
)
def test_a_bad_kernel_is_an_error_at_its_node(kernel, message):
    with pytest.raises(ferrule.Error, match=r'"y" \(unary\): .*' + message):
        unary(kernel=kernel).instance().run([floats(1, 2)])
    KEPT.clear()


def test_a_failed_kernel_leaves_the_state():
    def positive(x):
        assert (x > 0).all()
        return x

    register_operator("test::positive(Tensor x) -> Tensor", same_type, positive)
    text = "g (float[1] x, float[1] h) => (float[1] y, float[1] n) { n = Add(x, h) y = test.positive(n) }"
    instance = ferrule.compile(model(text), state={"n": "h"}).instance()
    instance.run([floats(1)])
    with pytest.raises(ferrule.Error, match="AssertionError"):
        instance.run([floats(-5)])
    assert instance.run([floats(1)])["y"] == 2


@pytest.mark.parametrize("kind", [runners.ModelRunner, runners.LightRunner])
def test_runners_call_a_python_kernel_from_many_threads(kind):
    answers = {}
    with kind(unary(kernel=lambda x: x + 1, shape="1"), workers=2) as runner:

        def ask(number):
            futures = [runner.submit([floats(number)]) for _ in range(20)]
            answers[number] = {runner.run([floats(number)])["y"][0], *(f.result(60)["y"][0] for f in futures)}

        threads = [threading.Thread(target=ask, args=(number,), daemon=True) for number in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(60)
    assert answers == {number: {number + 1} for number in range(4)}


def test_python_exits_with_kernels_still_to_run():
    script = f"""
import time, numpy as np, onnx.parser, ferrule
ferrule.custom.register_operator(
    "test::scale(Tensor x, float factor) -> Tensor",
    lambda x, factor: x, lambda x, factor: time.sleep(0.01) or x)
runner = ferrule.runners.ModelRunner(ferrule.compile(onnx.parser.parse_model({HEADER + SCALED!r})), workers=2)
for _ in range(10):
    runner.submit([np.zeros((1, 4), np.float32)]).add_done_callback(lambda done: print(done.exception()))
"""
    assert run_program(sys.executable, "-c", script).stdout.split() == ["None"] * 10


def test_the_python_example():
    assert (
        run_program(sys.executable, ROOT / "examples" / "own_operator.py").stdout
        == "rewrote y\n[1. 2. 2. 2.]\n"
    )


def test_the_native_example(folder):
    example = BUILD / "examples" / "own_operator"
    bodies = {
        "r = Relu(g) y = Mul(r, x)": [0, -4, 0],
        "y = example.gate<slope = 0.5>(x, g)": [-0.5, -4, -4.5],
    }
    for body, expected in bodies.items():
        source = save_model("m.onnx", model(f"g (float[N] x) => (float[N] y) {{ g = Neg(x) {body} }}"))
        run_program(example / "gate_compile", source, "m.fer")
        assert (
            list(map(float, run_program(example / "gate_run", "m.fer", "1", "-2", "3").stdout.split()))
            == expected
        )
        assert '"example::gate"' in command_error("run", "m.fer")
