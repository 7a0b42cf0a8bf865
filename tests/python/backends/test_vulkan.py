"""Whole models on Vulkan: shares, changing shapes, state, precision, bad input and devices."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from random_models import random_case, run_with_state
from vulkan_support import NO_DRIVER, Graph, compile_whole

import ferrule
from architectures import mobilenet_v2, resnet18
from real_models import folder_case, minilm_case
from seeded import reals, seeds
from support import (
    ACCUMULATE,
    AFFINE,
    LOOKUP,
    STATE,
    affine,
    assert_agrees,
    available,
    command_error,
    floats,
    flops_share,
    parse_model,
    reference_session,
    run_command,
    run_reference,
    save_model,
)

SEEDS = seeds(30)


def test_these_tests_run_under_the_validation_layers():
    assert "libVkLayer_khronos_validation" in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("name", ["yolox_nano", "yunet"])
def test_takes_most_of_a_detector(name):
    assert flops_share(ferrule.compile(available(folder_case, name).path, backend="vulkan"), "vulkan") >= 0.9


@pytest.mark.parametrize("architecture", [mobilenet_v2, resnet18])
def test_takes_a_classifier_whole_in_either_precision(architecture):
    compile_whole(architecture())
    model = architecture("batch", "side")
    full, half = compile_whole(model), compile_whole(model, precision="fp16")
    assert len(bytes(half)) < 0.55 * len(bytes(full))
    inputs = {"image": reals(2, 3, 33, 33)}
    expected = run_reference(reference_session(model), inputs)
    assert_agrees(full.instance().run(inputs), expected)
    assert_agrees(half.instance().run(inputs), expected, 1e-2)


@pytest.mark.parametrize(("precision", "is_fixed"), [("fp32", False), ("fp32", True), ("fp16", False)])
def test_takes_minilm_whole(precision, is_fixed):
    case = available(minilm_case)
    shapes = dict.fromkeys(case.ports, (2, 7)) if is_fixed else None
    instance = compile_whole(case.path, precision=precision, shapes=shapes).instance()
    session = reference_session(case.path)
    for batch, length in [(2, 7)] if is_fixed or precision == "fp16" else [(2, 7), (1, 1), (1, 19)]:
        inputs = minilm_case(batch, length).inputs(np.random.default_rng(1))
        inputs["attention_mask"][1:, length // 2 :] = 0
        assert_agrees(
            instance.run(inputs), run_reference(session, inputs), 1e-2 if precision == "fp16" else 1e-4
        )


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_weights_that_float16_cannot_hold_stay_whole(scale):
    g = Graph()
    g.output("MatMul", g.input(reals(5, 9) / np.float32(scale)), reals(9, 11) * np.float32(scale))
    assert_agrees(g.run(precision="fp16"), g.reference())


@pytest.mark.filterwarnings("ignore::ferrule.CompileWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_agrees_with_the_reference(seed):
    case = random_case(seed)
    # The pin keeps small fragments from going back to the CPU.
    instance = ferrule.compile(
        case.model, dims=case.dims, state=case.state, place={"*": "vulkan?"}
    ).instance()
    for index in [*range(len(case.calls)), 0]:
        outputs, reference = run_with_state(instance, case.calls[index], case.state), case.references[index]
        assert_agrees({name: outputs[name] for name in reference}, reference)


def test_shapes_grow_shrink_and_empty():
    instance = compile_whole(parse_model(AFFINE)).instance()
    for rows in (2, 2, 70, 0, 1, 3000, 2):
        x = reals(rows, 3)
        assert_agrees(instance.run([x]), {"y": affine(x)})


@pytest.mark.parametrize("kind", ["float", "int8", "int64"])
def test_a_history_stays_on_the_device(kind):
    model = parse_model(f"""
    history ({kind}[2, 3, 2] x, {kind}[2, 3, 5] h_in) => ({kind}[2, 3, 7] y, {kind}[2, 3, 5] h_out)
        <int64[1] start = {{2}}, int64[1] end = {{7}}, int64[1] axis = {{2}}> {{
        joined = Concat<axis = 2>(h_in, x)
        h_out = Slice(joined, start, end, axis)
        y = Neg(joined)
    }}""")
    instance, session = compile_whole(model, state=STATE).instance(), reference_session(model)
    dtype = np.dtype("float32" if kind == "float" else kind)
    zeros = np.zeros((2, 3, 5), dtype)
    state = zeros
    for call in range(8):
        if call == 3:
            state = (reals(5, 3, 2) * 50).astype(dtype).T
            instance.state = {"h_in": state}
        if call == 6:
            state = zeros
            instance.reset()
        x = (reals(2, 3, 2, seed=call) * 50).astype(dtype)
        expected = run_reference(session, {"x": x, "h_in": state})
        state = expected["h_out"]
        assert_agrees(instance.run([x]) | {"h_out": instance.state["h_in"]}, expected, tolerance=0)


@pytest.mark.parametrize("index", [5, -6, 2**32, -(2**63)])
def test_an_index_out_of_range_is_an_error_that_leaves_the_state(index):
    instance = compile_whole(parse_model(LOOKUP), state=STATE).instance()
    instance.run([np.array([0])])
    with pytest.raises(
        ferrule.Error, match=rf"Gather.*index {index} is out of range: an axis of 5 takes -5 to 4"
    ):
        instance.run([np.array([1, index])])
    assert instance.state["h_in"] == 1
    assert instance.run([np.array([-1, 1])])["y"].tolist() == [16, 13]


def test_an_integer_divided_by_zero_is_an_error():
    g = Graph()
    g.output("Div", g.input(np.int32([4, 5])), g.input(np.int32([2, 0])))
    with pytest.raises(ferrule.Error, match="divided by zero"):
        g.run()


def test_a_loop_that_the_driver_cuts_short_is_never_a_wrong_answer():
    g = Graph()
    g.output("MaxPool", g.input(np.arange(70000, dtype=np.float32).reshape(1, 1, -1)), kernel_shape=[70000])
    try:
        assert_agrees(g.run(), g.reference())
    except ferrule.Error as error:
        assert "longer loop than the driver" in str(error)


def test_what_it_refuses_runs_on_the_cpu():
    g = Graph()
    y = g.step("Cast", g.step("MatMul", g.input(reals(200, 200)), reals(200, 200)), to=11)
    g.output("Sqrt", g.step("Abs", y))
    program = ferrule.compile(g.model(), backend="vulkan")
    assert "it has no float64" in json.dumps(program.summary())
    assert 0.9 < flops_share(program, "vulkan") < 1
    assert_agrees(program.instance().run(g.feeds), g.reference(), 1e-3)


def test_instances_on_several_threads_keep_their_own_state():
    program = compile_whole(parse_model(ACCUMULATE), state=STATE)

    def total(step):
        instance = program.instance()
        return [instance.run([floats(step, 1)])["y"] for _ in range(50)][-1].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(8))) == [[-50 * step, -50] for step in range(8)]


def test_devices_are_listed_and_picked(monkeypatch):
    found = ferrule.devices()
    assert json.loads(run_command("devices", "--json").stdout) == found
    assert found["cpu"]["isas"] == ferrule.available_isas()
    (default,) = (device for device in found["vulkan"] if device["default"])
    assert default["name"] in run_command("devices").stdout
    program = compile_whole(parse_model(AFFINE))
    monkeypatch.setenv("FERRULE_DEVICE", "no such thing")
    for device in (default["number"], default["name"][1:6].upper()):
        assert program.instance(device=device).run([reals(1, 3)])["y"].shape == (1, 2)
    for device in (None, len(found["vulkan"])):
        with pytest.raises(ferrule.Error, match=r"there is no device .*; the devices are 0: "):
            program.instance(device=device)


def test_with_no_driver_it_compiles_and_says_what_to_install(folder):
    model = save_model("m.onnx", AFFINE)
    assert "mesa-vulkan-drivers" in run_command("devices", environment=NO_DRIVER).stdout
    run_command("compile", model, "-o", "m.fer", "--backend", "vulkan", environment=NO_DRIVER)
    assert "mesa-vulkan-drivers" in command_error("run", "m.fer", environment=NO_DRIVER)
    fallen_back = run_command("run", model, "--backend", "vulkan", "--fallback", environment=NO_DRIVER)
    assert "mesa-vulkan-drivers" in fallen_back.stderr
    assert fallen_back.stdout == run_command("run", model).stdout
