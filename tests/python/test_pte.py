"""Reading ExecuTorch's files, without ExecuTorch. tests/torch compares results with its runtime."""

import functools
import re

import numpy as np
import pytest

import ferrule
from pte_files import Blob, Method, data_file, program
from pte_programs import PROGRAMS, delegated, noise
from real_models import folder_case, folder_models_in
from support import assert_agrees, assert_safe_on_a_terminal, available, command_error, floats, run_command

PTE_MODELS = folder_models_in("pte") or ["pte_fx_add"]


def outputs(*arrays):
    return {f"output_{i}": array for i, array in enumerate(arrays)}


def compiled(*methods, **options):
    return ferrule.compile(program(*methods), **options)


def input_shapes(compiled_program):
    return [port["shape"] for port in compiled_program.summary()["methods"][0]["inputs"]]


@functools.cache
def file_of(name):
    return program(PROGRAMS[name]()[0])


@pytest.mark.parametrize("name", PROGRAMS)
def test_written_program_agrees_with_numpy(name):
    _, calls, expected = PROGRAMS[name]()
    instance = ferrule.compile(file_of(name)).instance()
    assert not instance.state
    for inputs in calls:
        assert_agrees(instance.run(inputs), outputs(*expected(*inputs)))


def test_attention_node_agrees_with_numpy():
    blob, random = Blob(), np.random.default_rng(0)
    q, k, v = (noise(random, 1, 2, 3, 4) for _ in range(3))
    scale, mask = noise(random, 4), noise(random, 3, 3)
    ids = {name: blob.value(q.shape, flags=1) for name in ("queries", "keys", "values")}
    blob.node(
        "Attention",
        scale=blob.constant(scale),
        mask=blob.constant(mask),
        output=blob.value(q.shape, flags=2),
        **ids,
    )
    weights = np.exp(q * scale @ k.swapaxes(-1, -2) + mask)
    got = compiled(delegated(Method(), blob, [[q.shape]] * 3, [[q.shape]])).instance().run([q, k, v])
    assert_agrees(got, outputs(weights / weights.sum(-1, keepdims=True) @ v))


# ---- Other people's files ----


@pytest.mark.parametrize("name", PTE_MODELS)
def test_real_file_runs_from_python_and_from_the_command(name, tmp_path):
    case = available(folder_case, name)
    inputs = list(case.inputs(np.random.default_rng(0)).values())
    got = ferrule.compile(case.path).instance().run(inputs)
    assert all(np.isfinite(array).all() and array.any() for array in got.values())
    run_command("compile", case.path, "-o", tmp_path / "m.fer")
    assert_agrees(ferrule.load(tmp_path / "m.fer").instance().run(inputs), got, tolerance=0)
    assert "float32" in run_command("run", case.path).stdout


@pytest.mark.parametrize("name", ["pte_fx_linear_old", "pte_fx_external"])
def test_constants_in_the_old_layout_and_in_a_ptd_file(name):
    x = floats([1, 2], [3, 4])
    assert_agrees(ferrule.compile(available(folder_case, name).path).instance().run([x]), outputs(3 * x + 2))


@pytest.mark.parametrize(("name", "needed"), [("pte_fx_lstm", "etnp::lstm"), ("pte_kws_dscnn", "cortex_m::")])
def test_real_file_with_custom_operators_is_refused_by_their_names(name, needed):
    path = available(folder_case, name).path
    message = command_error("run", path)
    assert needed in message
    for operator in re.findall(f"{needed}[a-z0-9_]*".encode(), path.read_bytes()):
        assert operator.decode() in message


def test_every_method_is_kept_and_forward_is_first():
    loaded = ferrule.compile(available(folder_case, "pte_fx_const_methods").path)
    assert loaded.summary()["methods"][0]["name"] == "forward"
    values = {"get_scalar": np.array(128), "get_double": np.array(2.5), "get_bool": np.array(True)}
    for name, value in values.items():
        assert_agrees(loaded.instance(method=name).run([]), outputs(value))


# ---- Signatures ----


def negation(name="forward"):
    m = Method(name)
    return m.returning(m.out("neg.out", m.input([2]), m.tensor([2])))


def test_text_is_given_as_bytes_and_none_is_left_out():
    loaded = compiled(Method("words").returning("é!", None, 3), Method("nothing").returning(None), negation())
    assert [method["name"] for method in loaded.summary()["methods"]] == ["forward", "words"]
    expected = {"output_0": np.frombuffer("é!".encode(), np.uint8), "output_2": np.array(3)}
    assert_agrees(loaded.instance(method="words").run([]), expected)


def test_a_number_among_the_inputs_keeps_the_value_of_the_export():
    m = Method()
    m.inputs.append(m.value(3))
    m.returning(m.out("mul.Scalar_out", m.input([2]), m.inputs[0], m.tensor([2])))
    assert_agrees(compiled(m).instance().run({"input_1": floats(1, 2)}), outputs(floats(3, 6)))


def dynamic_sum_and_product():
    m = Method()
    x, y, z = (m.input([4, 4], dynamic=True) for _ in range(3))
    total = m.out("add.out", x, y, 1, m.tensor([4, 4], dynamic=True))
    product = m.out("mm.out", total, np.ones((4, 2), np.float32), m.tensor([4, 2], dynamic=True))
    return m.returning(product, m.out("neg.out", z, m.tensor([4, 4], dynamic=True)))


def test_axes_vary_as_far_as_the_method_lets_them():
    loaded = compiled(dynamic_sum_and_product())
    assert input_shapes(loaded) == [["input_0_0", 4], ["input_0_0", 4], ["input_2_0", "input_2_1"]]
    ones = functools.partial(np.ones, dtype=np.float32)
    got = loaded.instance().run([ones((3, 4)), ones((3, 4)), ones((1, 2))])
    assert_agrees(got, outputs(8 * ones((3, 2)), -ones((1, 2))))
    with pytest.raises(ferrule.Error, match="input_0"):
        loaded.instance().run([ones((5, 4)), ones((5, 4)), ones((1, 2))])


def test_options_fix_a_dimension_or_widen_it():
    fixed = compiled(dynamic_sum_and_product(), shapes={"input_0": (2, 4)})
    assert input_shapes(fixed)[:2] == [[2, 4], [2, 4]]
    x = np.ones((9, 4), np.float32)
    wide = compiled(dynamic_sum_and_product(), dims={"input_0_0": (1, 9)})
    assert wide.instance().run([x, x, x[:1]])["output_0"].shape == (9, 2)


def test_an_axis_that_an_operator_must_know_is_fixed_and_the_others_stay_open():
    m = Method()
    x = m.input([2, 5], dynamic=True)
    rows = [m.tensor([5], dynamic=True) for _ in range(2)]
    m.out("unbind_copy.int_out", x, 0, m.add("TensorList", items=rows))
    assert input_shapes(compiled(m.returning(*rows))) == [[2, "input_0_1"]]


# ---- State ----


def running_total(name="forward"):
    m = Method(name)
    total = m.tensor([2])
    return m.returning(m.copy(m.out("add.out", total, m.input([2]), 1, m.tensor([2])), total))


def test_memory_that_is_read_before_it_is_written_is_state():
    instance = compiled(running_total()).instance()
    for calls in 1, 2:
        assert_agrees(instance.run([floats(1, 2)]), outputs(floats(1, 2) * calls))
    assert_agrees(instance.state, {"forward.state_0": floats(2, 4)})
    instance.reset()
    assert_agrees(instance.run([floats(1, 2)]), outputs(floats(1, 2)))


def test_two_files_do_not_share_unnamed_state():
    loaded = ferrule.compile([program(running_total())] * 2)
    assert list(loaded.instance(method=0).state) != list(loaded.instance(method=1).state)


def test_a_number_that_lasts_between_calls_fails_the_call():
    m = Method()
    calls = m.value(0)
    m.returning(m.out("mul.Scalar_out", m.input([2]), m.prim("add", calls, 1, calls), m.tensor([2])))
    with pytest.raises(ferrule.Error, match="lasts from call to call"):
        compiled(m).instance().run([floats(1, 2)])


# ---- Weights in .ptd files ----


@pytest.fixture
def external(folder):
    m = Method()
    weights = m.unplanned([2])
    m.fields(weights)["extras"] = {"name": "w", "is_external": 1}
    (folder / "m.pte").write_bytes(
        program(m.returning(m.out("mul.out", m.input([2]), weights, m.tensor([2]))))
    )
    return folder / "m.pte"


def weights_of(source, **options):
    return ferrule.compile(source, **options).instance().run([floats(1, 1)])["output_0"].tolist()


def test_weights_are_found_beside_the_model_unless_they_are_given(external, folder):
    with pytest.raises(ferrule.Error, match=r'"w".*folder has none.*--weights'):
        weights_of(external)
    (folder / "a.ptd").write_bytes(data_file(w=floats(1, 2)))
    assert weights_of("m.pte") == [1, 2]
    (folder / "b.ptd").write_bytes(data_file(w=floats(3, 4)))
    with pytest.raises(ferrule.Error, match=r"a\.ptd and .*b\.ptd hold different"):
        weights_of(external)
    assert weights_of(external.read_bytes(), weights="b.ptd") == [3, 4]
    np.save("x.npy", floats(1, 1))
    assert "3, 4" in run_command("run", "m.pte", "--weights", "b.ptd", "--input", "x.npy").stdout
    (folder / "m.ptd").write_bytes(data_file(w=floats(5, 6)))
    assert weights_of(external) == [5, 6]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"v": floats(1, 2)}, "not in w.ptd"),
        ({"w": floats(1, 2, 3)}, "another type or size"),
        ({"w": np.ones(2, np.int32)}, "another type or size"),
    ],
    ids=["name", "size", "type"],
)
def test_weights_of_another_model_are_refused(external, folder, arrays, message):
    (folder / "w.ptd").write_bytes(data_file(**arrays))
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(external, weights=["w.ptd"])


# ---- Bad input ----


def test_all_that_is_missing_is_named_at_once():
    first, second = negation(), negation("other")
    for _ in range(2):
        first.out("mine::twist.out", *first.outputs)
    first.delegate("VulkanBackend", b"")
    second.delegate("Evil\x1b[2J", b"")
    with pytest.raises(ferrule.Error) as error:
        compiled(first, second)
    assert re.search(r"mine::twist.out \(2 nodes\).*Evil.*VulkanBackend", str(error.value))
    assert_safe_on_a_terminal(str(error.value))


def test_jumps_that_do_not_nest_are_refused():
    m = negation()
    flag = m.input([1], "bool")
    first, second = m.jump_unless(flag), m.jump_unless(flag)
    m.land(first)
    m.copy(m.inputs[0], m.outputs[0])
    m.land(second)
    with pytest.raises(ferrule.Error, match="instruction 2 jumps out of a branch"):
        compiled(m)


def test_a_view_of_the_middle_of_a_tensor_is_refused():
    m = Method()
    m.input([8])
    with pytest.raises(ferrule.Error, match="overlaps"):
        compiled(m.returning(m.out("neg.out", m.tensor([4], at=16), m.tensor([4]))))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: program(negation(), version=1), "schema has version 1"),
        (lambda: program(negation()).replace(b"ET12", b"ET13"), "not in the format ET12"),
        (lambda: program(negation())[:100], "cut short"),
        (lambda: program(negation(), negation()), "no name of its own"),
        (lambda: data_file(w=floats(1)), "give the .pte file"),
    ],
    ids=["version", "identifier", "short", "namesakes", "weights"],
)
def test_bad_file_gets_a_message_that_says_what_it_is(folder, make, message):
    (folder / "m.pte").write_bytes(make())
    assert re.search(f"m.pte: .*{message}", command_error("compile", "m.pte", "-o", "m.fer"))


def damaged(data, random):
    """With a few bytes changed, mostly to small numbers, which get past the verifier."""
    changed = bytearray(data)
    for place in random.integers(8, len(data), random.integers(1, 4)):
        changed[place] = random.choice([0, 1, 2, 3, 255, random.integers(16), random.integers(256)])
    return bytes(changed[: random.integers(len(data))] if random.random() < 0.05 else changed)


def assert_survives_damage(data, attempt):
    random, refusals, rounds = np.random.default_rng(len(data)), 0, 300
    for _ in range(rounds):
        try:
            attempt(damaged(data, random))
        except ferrule.Error as error:
            assert_safe_on_a_terminal(str(error))
            refusals += 1
    assert 0 < refusals < rounds


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_damage_to_a_written_program_crashes(name):
    assert_survives_damage(file_of(name), ferrule.compile)


@pytest.mark.parametrize(
    "name", ["pte_fx_const_methods", "pte_fx_conv", "pte_fx_linear_old", "pte_fx_quantized"]
)
def test_no_damage_to_a_real_file_crashes(name):
    case = available(folder_case, name)
    inputs = list(case.inputs(np.random.default_rng(0)).values())
    assert_survives_damage(case.path.read_bytes(), lambda data: ferrule.compile(data).instance().run(inputs))


def test_no_damage_to_a_ptd_file_crashes(external, folder):
    def attempt(data):
        (folder / "w.ptd").write_bytes(data)
        weights_of(external)

    assert_survives_damage(data_file(v=floats(0), w=floats(1, 2)), attempt)
