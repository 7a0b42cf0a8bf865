"""The files in tests/format1 were made by a release, and must work in every later one."""

import hashlib
import json
import re
import shutil
import struct

import numpy as np
import pytest
from vulkan_support import NO_DRIVER

import ferrule
import ferrule.runners
from fer_reader import FORMAT, HEADER, File, checksum, decoded, flatc
from support import ROOT, assert_agrees, command_error, run_command

FOLDER = ROOT / "tests" / "format1"
BACKENDS = "xnnpack", "vulkan", "remote"


def kept(suffix):
    return sorted(path.name for path in FOLDER.glob(f"*{suffix}"))


def program_of(name):
    return FOLDER / f"{name.partition('.')[0]}.fer"


def needs_only_the_cpu(name):
    return not name.startswith((*BACKENDS, "custom"))


def calls_of(name):
    """The inputs, the outputs and the state of each call in a record."""
    with np.load(FOLDER / name) as record:
        return [
            [
                {key.removeprefix(prefix): record[key] for key in record if key.startswith(prefix)}
                for prefix in (f"{call}/input/", f"{call}/output/", f"{call}/state/")
            ]
            for call in range(1, int(record["calls"]) + 1)
        ]


@pytest.fixture(scope="module")
def files():
    return {name: File((FOLDER / name).read_bytes()) for name in kept(".fer")}


def test_no_file_has_changed():
    pinned = dict(line.split()[::-1] for line in (FOLDER / "SHA256SUMS").read_text().splitlines())
    found = {name: hashlib.sha256((FOLDER / name).read_bytes()).hexdigest() for name in kept("")}
    del found["SHA256SUMS"]
    assert found == pinned, "a kept file is never changed or removed"
    assert {name.replace(".fer", ".npz") for name in kept(".fer")} <= set(pinned)


@pytest.mark.parametrize("name", [*filter(needs_only_the_cpu, kept(".npz"))])
def test_each_instruction_set_gives_the_recorded_results(name):
    for isa in ferrule.available_isas():
        environment = NO_DRIVER | {"FERRULE_ISA": isa}
        result = run_command("run", program_of(name), "--expect", FOLDER / name, environment=environment)
        assert f"passed with {isa}:" in result.stdout
        assert ("fallback" in result.stderr) == name.startswith("fallback")


@pytest.mark.parametrize("name", [name for name in kept(".npz") if name.startswith((*BACKENDS, "fallback"))])
def test_backends_give_the_recorded_results(name):
    result = run_command("run", program_of(name), "--expect", FOLDER / name)
    assert "passed with" in result.stdout
    assert "fallback" not in result.stderr


def test_the_packed_form():
    with ferrule.runners.PackRunner(FOLDER / "packed.fer") as runner:
        for inputs, outputs, _ in calls_of("packed.npz"):
            assert_agrees(runner.run(inputs), outputs)
        assert runner.stats()["packed_batches"] == 2


def test_a_users_kernel():
    assert '"acme::scale"' in command_error("run", FOLDER / "custom.fer")
    given = []

    def kernel(x, absent, factor, **others):
        given.append(others | {"absent": absent})
        return x * np.float32(factor)

    ferrule.custom.register_operator("acme::scale(Tensor x) -> Tensor", lambda x: x, kernel)
    instance = ferrule.load(FOLDER / "custom.fer").instance()
    for inputs, outputs, _ in calls_of("custom.npz"):
        assert_agrees(instance.run(inputs), outputs)
    numbers = {"flag": True, "count": -7, "counts": (1, 2), "reals": (0.5, 0.25)}
    assert given == 2 * [numbers | {"absent": None, "nothing": None, "dtype": np.int16, "text": "eight by"}]


@pytest.mark.parametrize("name", kept(".state"))
def test_a_saved_state_restores(name):
    """NAME.state is from before the record's last call, and NAME.reset.state from before its first."""
    calls = calls_of(program_of(name).with_suffix(".npz").name)
    inputs, outputs, state = calls[0 if name.endswith(".reset.state") else -1]
    instance = ferrule.load(program_of(name)).instance()
    instance.run(calls[0][0])
    instance.restore_state((FOLDER / name).read_bytes())
    assert_agrees(instance.run(inputs), outputs)
    assert_agrees({key: instance.state[key] for key in state}, state)


def test_headers_are_as_documented(files):
    for file in files.values():
        header = file.header
        assert header[:3] == (b"\x89FER\r\n\x1a\n", 1, 0)
        assert header.metadata_checksum == checksum(file.data[24 : header.weights_offset])
        assert header.weights_checksum == checksum(file.weights)
        assert len(file.data) == header.weights_offset + header.weights_bytes
        assert {(header.weights_offset + each["offset"]) % 64 for each in file.program["weights"]} <= {0}


def test_a_saved_state_is_as_documented(files):
    file, saved = files["states.fer"], (FOLDER / "states.state").read_bytes()
    header = b"\x89FST\r\n\x1a\n", 1, 0, checksum(saved[24:]), len(saved), file.header.metadata_checksum, 0
    assert struct.unpack_from("<8sIIQQQQ", saved) == header
    at, values = 48, {}
    for port in (state["current"] for state in file.program["methods"][0]["states"]):
        has_value, *shape = struct.unpack_from(f"<Q{len(port['shape'])}q", saved, at)
        assert has_value == 1
        at += 8 + 8 * len(shape)
        values[port["name"]] = np.frombuffer(saved, "<f4", np.prod(shape), at).reshape(shape)
        at += values[port["name"]].nbytes
    assert at == len(saved)
    assert_agrees(values, calls_of("states.npz")[-2][2])


def test_a_newer_format_is_refused(files):
    file = files["methods.fer"]
    with pytest.raises(ferrule.Error, match=r"format 2, which is newer than this runtime .*upgrade Ferrule"):
        ferrule.load(HEADER.pack(*file.header._replace(version=2)) + file.data[HEADER.size :])
    saved = (FOLDER / "states.state").read_bytes()
    with pytest.raises(ferrule.Error, match=r"format 2, which is newer than this runtime .*upgrade Ferrule"):
        ferrule.load(FOLDER / "states.fer").instance().restore_state(saved[:8] + b"\2" + saved[9:])


def test_a_schema_that_has_grown(files, tmp_path):
    shutil.copy(FORMAT / "program.fbs", tmp_path)
    schema = (FORMAT / "kernels.fbs").read_text()
    schema = re.sub(r"(table Dense {.*?)}", r"\1 hint: int; }", schema, count=1, flags=re.DOTALL)
    schema = re.sub(r"(union Kernel {.*?)}", r"table Later {} \1, Later }", schema, flags=re.DOTALL)
    (tmp_path / "kernels.fbs").write_text(schema)
    file = files["methods.fer"]

    def load_with(change):
        program = decoded(FORMAT / "program.fbs", file.metadata)
        change(next(step for step in program["methods"][0]["steps"] if step["kernel_type"] == "Dense"))
        metadata = flatc(tmp_path / "program.fbs", "in.json", json.dumps(program).encode(), "--binary")
        return ferrule.load(file.with_metadata(metadata))

    inputs, outputs, _ = calls_of("methods.npz")[0]
    assert_agrees(load_with(lambda step: step["kernel"].update(hint=5)).instance().run(inputs), outputs)
    with pytest.raises(ferrule.Error, match=r"this runtime lacks the kernel for .*upgrade Ferrule"):
        load_with(lambda step: step.update(kernel_type="Later", kernel={}))


def test_replacing_a_mapped_file_by_rename_does_no_harm(tmp_path):
    path = shutil.copy(FOLDER / "products.fer", tmp_path)
    program = ferrule.load(path)
    ferrule.load(FOLDER / "methods.fer").save(path)
    inputs, outputs, _ = calls_of("products.npz")[0]
    assert_agrees(program.instance().run(inputs), outputs)
    assert ferrule.load(path).methods == ["first", "second"]
