"""A device that fails or has tight limits, by way of the layer in tests/backends/vulkan/fault_layer.cpp.

Layers are chosen when Vulkan starts, so each scenario has a process of its own.
"""

import ctypes
import itertools
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from vulkan_support import VALIDATION, VALIDATION_ERROR, Graph, compile_whole

import ferrule
from seeded import reals
from support import ACCUMULATE, AFFINE, BUILD, LOOKUP, STATE, floats, parse_model, run_program

LIBRARY = BUILD / "tests" / "libvulkan_fault_layer.so"
VALIDATOR = Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
FAULTS = "VK_LAYER_FERRULE_faults"


class Layer:
    """The layer's variables, as attributes."""

    def __getattr__(self, name):
        return ctypes.c_int.in_dll(ctypes.CDLL(LIBRARY), name).value

    def __setattr__(self, name, value):
        ctypes.c_int.in_dll(ctypes.CDLL(LIBRARY), name).value = value


def play(scenario, folder, validates_the_pose=False):
    """Runs a scenario on two copies of lavapipe, and returns what it printed.

    The validation layers come after the faults, or else before them, where they hold Ferrule to what the
    layer pretends. Some loaders order layers by their folders, so those are in the same order.
    """
    for name in ("faults", "validation"):
        (folder / name).mkdir()
    layer = {"name": FAULTS, "type": "GLOBAL", "library_path": str(LIBRARY), "api_version": "1.3.0"}
    layer |= {"implementation_version": "1", "description": "Faults for tests"}
    (folder / "faults" / "layer.json").write_text(
        json.dumps({"file_format_version": "1.1.0", "layer": layer})
    )
    shutil.copy(VALIDATOR, folder / "validation")
    lavapipe = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    direction = -1 if validates_the_pose else 1
    environment = VALIDATION | {
        "VK_ICD_FILENAMES": f"{lavapipe}:{shutil.copy(lavapipe, folder)}",
        "VK_LAYER_PATH": ":".join([f"{folder}/faults", f"{folder}/validation"][::direction]),
        "VK_INSTANCE_LAYERS": ":".join([FAULTS, VALIDATION["VK_INSTANCE_LAYERS"]][::direction]),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    return run_program(sys.executable, __file__, scenario.__name__, environment=environment).stdout


def accumulator(**options):
    instance = compile_whole(parse_model(ACCUMULATE), state=STATE).instance(**options)
    instance.run([floats(1, 2)])
    return instance


def commands_are_replayed_and_only_inputs_travel(layer):
    instance = compile_whole(parse_model(LOOKUP), state=STATE).instance()
    for length, recordings in [(3, 1), (3, 0), (3, 0), (2, 1), (2, 0)]:
        layer.recordings = layer.submissions = layer.allocated_bytes = 0
        y = instance.run([np.zeros(length, np.int64)])["y"]
        assert (layer.recordings, layer.submissions) == (recordings, 1)
        assert recordings or layer.allocated_bytes == 0
    assert y.tolist() == [15, 15]


def instances_share_weights_which_fp16_halves(layer):
    g = Graph()
    g.output("MatMul", g.input(reals(1, 512)), reals(512, 512))
    for precision, width in [("fp32", 4), ("fp16", 2)]:
        program = compile_whole(g.model(), precision=precision)
        # The first instance also allocates the staging buffer.
        for expected in (2 * 512 * 512 * width, 0):
            layer.allocated_bytes = 0
            program.instance()
            assert layer.allocated_bytes == expected


def each_call_in_turn_runs_out_of_memory(layer):
    stored = bytes(compile_whole(parse_model(LOOKUP), state=STATE))

    def use():
        instance = ferrule.load(stored).instance()
        return instance.run([np.array([1])])["y"].tolist(), instance.state["h_in"].tolist()

    # The first round also opens the device and makes pipelines, which are kept.
    for _ in range(2):
        for calls in itertools.count(1):
            layer.calls_until_failure = calls
            try:
                result = use()
                break
            except ferrule.Error as error:
                assert "out of memory" in str(error)
            assert layer.live_objects == 0
        assert result == ([12], [1])
        assert calls > 30
        assert layer.calls_until_failure > 0, "a failure went unreported"


def a_call_that_cannot_get_memory_leaves_the_instance_whole(layer):
    instance = compile_whole(parse_model(LOOKUP), state=STATE).instance()
    instance.run([np.array([0])])
    layer.calls_until_failure = 2
    with pytest.raises(ferrule.Error, match=r"could not allocate \d+ bytes: the device is out of memory"):
        instance.run([np.zeros(7000, np.int64)])
    assert instance.run([np.array([0])])["y"].tolist() == [12]


def a_lost_device_takes_the_state_with_it(layer):
    instance, other = accumulator(), accumulator()
    layer.loses_device = 1
    with pytest.raises(ferrule.Error, match="the device was lost"):
        instance.run([floats(1, 2)])
    layer.loses_device = 0
    for each in (instance, other):
        for use in (lambda i: i.state["h_in"], lambda i: i.run([floats(1, 2)]), lambda i: i.reset()):
            with pytest.raises(ferrule.Error):
                use(each)
    assert accumulator().state["h_in"].tolist() == [1, 2]
    del instance, other, each
    assert layer.live_objects == 0


def a_device_that_hangs_times_out(layer):
    instance, abandoned = accumulator(timeout=30), accumulator(timeout=30)
    layer.hangs = 1
    for each in (instance, abandoned):
        with pytest.raises(ferrule.Error, match="did not finish within 30000 ms"):
            each.run([floats(1, 2)])
    assert layer.last_timeout_ms == 30000
    live = layer.live_objects
    del abandoned, each
    assert layer.live_objects == live, "memory was freed under work that may still run"
    layer.hangs = 0
    with pytest.raises(ferrule.Error, match="reset"):
        instance.run([floats(1, 2)])
    instance.reset()
    assert instance.run([floats(3, 4)])["y"].tolist() == [-3, -4]
    del instance
    assert layer.live_objects == 0


def a_gpu_with_tight_limits_is_preferred_and_served(layer):
    layer.poses_as_gpu = 1
    assert [(each["kind"], each["default"]) for each in ferrule.devices()["vulkan"]] == [
        ("software", False),
        ("discrete GPU", True),
    ]
    g = Graph()
    x = g.input(reals(1, 9, 37, 41))
    y = g.step("Conv", x, reals(33, 9, 3, 3) / 8, pads=[1] * 4)
    g.output("Softmax", g.output("Concat", g.step("MaxPool", y, kernel_shape=[1, 1]), x, axis=1), axis=1)
    g.check()
    assert accumulator().state["h_in"].tolist() == [1, 2]

    program = compile_whole(parse_model(AFFINE))
    with pytest.raises(ferrule.Error, match="this device binds at most 262144"):
        program.instance(device="4090").run([reals(30000, 3)])
    assert program.instance(device=0).run([reals(30000, 3)])["y"].shape == (30000, 2)
    with pytest.raises(ferrule.Error, match=r"1: Pretend \\x1b"):
        program.instance(device=2)
    kept = [program.instance() for _ in range(4)]
    with pytest.raises(ferrule.Error, match="out of memory"):
        for instance in kept:
            instance.run([reals(1, 3)])


def a_gpu_with_too_few_buffers_is_passed_over(layer):
    layer.poses_as_gpu, layer.most_buffers = 1, 4
    assert accumulator().state["h_in"].tolist() == [1, 2]
    with pytest.raises(
        ferrule.Error, match="cannot serve: it lets a shader use 4 buffers, and 10 are needed"
    ):
        accumulator(device="pretend")


def barriers_are_dropped(layer):
    layer.drops_barriers = 1
    accumulator()


@pytest.mark.parametrize(
    "scenario",
    [
        commands_are_replayed_and_only_inputs_travel,
        instances_share_weights_which_fp16_halves,
        each_call_in_turn_runs_out_of_memory,
        a_call_that_cannot_get_memory_leaves_the_instance_whole,
        a_lost_device_takes_the_state_with_it,
        a_device_that_hangs_times_out,
        a_gpu_with_too_few_buffers_is_passed_over,
    ],
)
def test_scenario(scenario, tmp_path):
    assert VALIDATION_ERROR not in play(scenario, tmp_path)


def test_limits_are_respected(tmp_path):
    printed = play(a_gpu_with_tight_limits_is_preferred_and_served, tmp_path, validates_the_pose=True)
    assert VALIDATION_ERROR not in printed


def test_validation_would_notice_a_missing_barrier(tmp_path):
    assert f"{VALIDATION_ERROR}: [ SYNC-HAZARD" in play(barriers_are_dropped, tmp_path)


if __name__ == "__main__":
    globals()[sys.argv[1]](Layer())
