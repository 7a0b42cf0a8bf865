"""Each limit at its default, in a process with capped memory and time, and then adjusted."""

import os
import pickle
import resource
import zipfile

import numpy as np
import onnx
import pytest
from servers import serving

import ferrule
import pt2_archives
from support import AFFINE, command_error, floats, parse_model, run_command, save_model

pytestmark = pytest.mark.usefixtures("folder")

MOST_MEGABYTES, MOST_SECONDS = 4000, 120

COUNT = """
count (int64 trips, float[1] x) => (float[1] y) <bool yes = {1}, float one = {1}> {
    y = Loop(trips, yes, x) <body = body (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        b = Add(a, one)
    }>
}"""
SPREAD = "spread (float[1] x, int64[1] size) => (float[N] y) { wide = Expand(x, size) y = Neg(wide) }"


def refusal(*arguments):
    # The address sanitizer reserves terabytes, and so has a cap of its own.
    is_sanitized = "asan" in os.environ.get("LD_PRELOAD", "")

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
        if not is_sanitized:
            resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEGABYTES * 10**6, MOST_MEGABYTES * 10**6))

    options = f"{os.environ.get('ASAN_OPTIONS', '')}:hard_rss_limit_mb={MOST_MEGABYTES}"
    return command_error(*arguments, preexec_fn=cap, environment={"ASAN_OPTIONS": options})


def with_functions(depth, calls):
    """Each function calls the next so many times."""
    header = '<ir_version: 10, opset_import: ["" : 18, "f" : 1]>'
    functions = ""
    for level in range(depth):
        inner = f"f.F{level + 1}" if level + 1 < depth else "Neg"
        body = " ".join(f"v{i + 1} = {inner}(v{i})" for i in range(calls))
        functions += (
            f'<domain: "f", opset_import: ["" : 18, "f" : 1]> F{level} (v0) => (v{calls}) {{ {body} }}\n'
        )
    return parse_model(f"{header} g (float[1] x) => (float[1] y) {{ y = f.F0(x) }}\n{functions}")


def doubling(times):
    steps = " ".join(f"c{i + 1} = Concat <axis = 0> (c{i}, c{i})" for i in range(times))
    return f"g (int64[1] x) => (float[1] y) <float[2] c0 = {{1, 2}}> {{ {steps} y = Gather(c{times}, x) }}"


@pytest.mark.parametrize(("name", "verb"), [("m.onnx", "run"), ("m.fer", "run"), ("m.fer", "serve")])
def test_a_huge_file(name, verb):
    with open(name, "wb") as file:
        file.truncate(64 * 10**9 + 1)
    assert "the file has 64000000001 bytes, past the limit file_bytes=64000000000" in refusal(verb, name)


def test_an_archive_that_unpacks_to_much():
    entries = pt2_archives.files() | {"models/model.json": b" " * 3_000_000}
    with open("m.pt2", "wb") as file:
        file.write(pt2_archives.zipped(entries, zipfile.ZIP_DEFLATED))
    for limit in "file_bytes", "folded_bytes":
        assert f"{limit}=2000000" in refusal("run", "m.pt2", "--limit", f"{limit}=2M")


def test_millions_of_nodes():
    graph = onnx.GraphProto(node=[onnx.NodeProto(op_type="Neg")]).SerializeToString() * 2_000_001
    length = bytes(len(graph) >> shift & 127 | 128 for shift in range(0, 28, 7)) + b"\0"
    with open("m.onnx", "wb") as file:
        file.write(onnx.ModelProto(ir_version=10).SerializeToString() + b"\x3a" + length + graph)
    assert "past the limit nodes=2000000" in refusal("run", "m.onnx")


def test_functions_that_expand_to_billions_of_nodes():
    assert "past the limit nodes=2000000" in refusal("run", save_model("m.onnx", with_functions(9, calls=16)))


def test_deep_nesting():
    model = save_model("m.onnx", with_functions(100, calls=1))
    assert "past the limit nesting=64" in refusal("run", model)
    run_command("run", model, "--limit", "nesting=100")
    assert "at most 256" in command_error("run", model, "--limit", "nesting=257", status=2)


def test_many_axes():
    def unsqueezed(rank):
        axes = ", ".join(map(str, range(rank - 1)))
        return (
            f"g (float[1] x) => (float y) <int64[{rank - 1}] axes = {{{axes}}}> {{ y = Unsqueeze(x, axes) }}"
        )

    assert "13 axes, past the limit rank=12\n" in refusal("run", save_model("m.onnx", unsqueezed(13)))
    run_command("compile", save_model("m.onnx", unsqueezed(12)), "-o", "m.fer")
    for file in "m.onnx", "m.fer":
        assert "12 axes, past the limit rank=11" in refusal("run", file, "--limit", "rank=11")


def test_a_lower_rank_leaves_the_compiler_its_own_axes():
    text = "g (float[1, 1, 4] x) => (float[1, 1, 3] y) <float[1, 1, 2] w = {1, 2}> { y = Conv(x, w) }"
    instance = ferrule.compile(parse_model(text), limits={"rank": 3}).instance()
    assert instance.run([np.ones((1, 1, 4), np.float32)])["y"].tolist() == [[[3, 3, 3]]]


def test_constants_that_double():
    assert "past the limit folded_bytes=2000000000" in refusal("run", save_model("m.onnx", doubling(40)))
    model = parse_model(doubling(18))
    assert ferrule.compile(model).instance().run([np.array([3])])["y"] == 2
    with pytest.raises(ferrule.Error, match="folded_bytes=1000000 "):
        ferrule.compile(model, limits={"folded_bytes": "1MB"})


def test_a_sum_of_a_vast_constant_that_takes_no_room():
    text = """g (float x) => (float y) <int64[1] size = {1000000000000}> {
        ones = ConstantOfShape <value = float[1] {1}> (size)
        total = ReduceSum <keepdims = 0> (ones)
        y = Add(x, total)
    }"""
    run_command("compile", save_model("m.onnx", text), "-o", "m.fer")
    assert "a tensor would take 4000000000000 bytes, past the limit memory_bytes=" in refusal("run", "m.fer")


def test_an_endless_loop():
    model = save_model("m.onnx", COUNT)
    assert "past the limit loop_trips=10000000" in refusal("run", model, "--const", f"trips={2**62}")


def test_loop_trips_count_in_each_call_and_follow_a_pickled_program():
    program = ferrule.compile(parse_model(COUNT), limits={"loop_trips": 5})
    for each in (
        program,
        pickle.loads(pickle.dumps(program)),
        ferrule.load(bytes(program), limits={"loop_trips": 5}),
    ):
        instance = each.instance()
        for _ in range(2):
            assert instance.run([np.array(5), floats(0)])["y"] == 5
            with pytest.raises(ferrule.Error, match="6 trips, past the limit loop_trips=5"):
                instance.run([np.array(6), floats(0)])
    assert ferrule.load(bytes(program)).instance().run([np.array(6), floats(0)])["y"] == 6


def test_a_server_refuses_a_request_past_a_limit_and_goes_on():
    with serving(save_model("m.onnx", COUNT), "--limit", "loop_trips=5") as server:
        for trips, status in (6, 400), (5, 200):
            inputs = [
                {"name": "trips", "datatype": "INT64", "shape": [], "data": [trips]},
                {"name": "x", "datatype": "FP32", "shape": [1], "data": [0]},
            ]
            assert server.infer("m", {"inputs": inputs}).status == status


def test_an_output_larger_than_the_machine():
    np.save("size.npy", [10**12])
    assert "past the limit memory_bytes=" in refusal(
        "run", save_model("m.onnx", SPREAD), "--input", "size=size.npy"
    )


def test_memory_counts_all_of_a_programs_instances_and_comes_back():
    program = ferrule.compile(parse_model(SPREAD), limits={"memory_bytes": "10MB"})
    inputs = [floats(1), np.array([1_500_000])]
    first, second = program.instance(), program.instance()
    first.run(inputs)
    with pytest.raises(ferrule.Error, match=r"with 6\d{6} in use, past the limit memory_bytes=10000000"):
        second.run(inputs)
    del first
    assert second.run(inputs)["y"].shape == (1_500_000,)


def test_an_option_wins_over_the_environment(monkeypatch):
    model = save_model("m.onnx", AFFINE)
    run_command("compile", model, "-o", "m.fer")
    monkeypatch.setenv("FERRULE_LIMITS", "file_bytes=10,nodes=1k")
    for load in (
        lambda **given: ferrule.compile(model, **given),
        lambda **given: ferrule.load("m.fer", **given),
    ):
        with pytest.raises(ferrule.Error, match="file_bytes=10 "):
            load(limits={"nodes": 100})
        load(limits={"file_bytes": None})
    assert "file_bytes=10 " in command_error("check", model)
    run_command("check", model, "--limit", "file_bytes=none")


@pytest.mark.parametrize(
    "text", ["node=5", "nodes", "nodes=0", "nodes=-1", "nodes=1.5k", "nodes=5X", "rank=13", "=\x1b"]
)
def test_a_wrong_limit(text):
    model = save_model("m.onnx", AFFINE)
    assert "limit" in command_error("run", model, "--limit", text, status=2)
    assert "FERRULE_LIMITS: " in command_error("run", model, environment={"FERRULE_LIMITS": text})
    name, _, value = text.partition("=")
    with pytest.raises(ferrule.Error, match="limit"):
        ferrule.compile(model, limits={name: value})
