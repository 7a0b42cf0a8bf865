"""`bench` with a runner, and the models that PopRT's examples drive, against NumPy."""

import json
import re

import numpy as np
import pytest

import ferrule
from ferrule.runners import FusionRunner, HostConcatRunner, LightRunner, ModelRunner, PackRunner
from runner_models import ENCODER
from support import AFFINE, affine, assert_agrees, command_error, parse_model, run_command, save_model

WIDTHS = [1] * 50 + [5] * 13
FUSED_TYPES = {"float": np.float32, "float16": np.float16, "int8": np.int8}
MUL = """
mul (int32[3, 10] input_ids, int32[3, 10] attention_mask) => (int32[3, 10] O) {
    O = Mul(input_ids, attention_mask)
}"""
PACK_FLAGS = (
    "--runner packRunner --numThreads 12 --maxValidNum 10 --packTimeout 2000"
    " --dynamicInputName input_ids --maskName attention_mask --batchSize 1"
)


def wide_model():
    inputs = ", ".join(f"float[512, {width}] X{i}" for i, width in enumerate(WIDTHS))
    names = ", ".join(f"X{i}" for i in range(len(WIDTHS)))
    body = f"all = Concat<axis = 1>({names}) O = Relu(all)"
    return f"wide ({inputs}) => (float[512, {sum(WIDTHS)}] O) {{ {body} }}"


def wide(feeds):
    return {"O": np.maximum(np.concatenate([feeds[f"X{i}"] for i in range(len(WIDTHS))], 1), 0)}


def fused_model(name):
    return f"m ({name}[2, 64] X, {name}[2, 64] Y) => ({name}[2, 64] O) {{ sum = Add(X, Y) O = Mul(sum, Y) }}"


def fused(feeds):
    return {"O": (feeds["X"] + feeds["Y"]) * feeds["Y"]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runners")
    sources = {
        "wide": {"wide": wide_model()},
        "fused": {name: fused_model(name) for name in FUSED_TYPES},
        "mul": {"mul": MUL},
    }
    for name, models in sources.items():
        paths = [save_model(folder / f"{stem}.onnx", parse_model(text, 11)) for stem, text in models.items()]
        run_command("compile", *paths, "-o", folder / f"{name}.fer")
    return folder


def bench(flags, *more):
    """The report, and the inputs and outputs of one request. It needs the `folder` fixture."""
    report = json.loads(run_command("bench", *more, *flags.split(), "--json", "-o", "saved.npz").stdout)
    assert report["failed"] == 0
    assert report["stats"]["succeeded"] == report["latency"]["calls"] == report["requests"]
    with np.load("saved.npz") as saved:
        inputs, outputs = (
            {name.removeprefix(kind): saved[name] for name in saved if name.startswith(kind)}
            for kind in ("inputs/", "outputs/")
        )
    return report, inputs, outputs


@pytest.mark.parametrize(
    ("flag", "name", "kind"),
    [
        ("--runner lightRunner", "light", LightRunner),
        ("--runner hostConcatRunner", "host-concat", HostConcatRunner),
        ("", "model", ModelRunner),
    ],
)
def test_a_model_of_63_inputs(files, folder, flag, name, kind):
    report, inputs, outputs = bench(f"{flag} --iteration 50 --numThreads 3", "--popef", files / "wide.fer")
    assert (report["runner"], report["requests"], report["clients"], len(inputs)) == (name, 50, 3, 63)
    assert_agrees(outputs, wide(inputs), 0)
    feeds = {name: -array for name, array in inputs.items()}
    with kind(files / "wide.fer") as runner:
        assert_agrees(runner.run(feeds), wide(feeds), 0)


@pytest.mark.parametrize(("index", "name"), list(enumerate(FUSED_TYPES)))
def test_three_fused_models(files, folder, index, name):
    flags = f"--iteration 1000 --numThreads 1 --index {index}"
    report, inputs, outputs = bench(flags, "--popef", files / "fused.fer")
    assert (report["runner"], report["requests"], report["method"]) == ("fusion", 1000, name)
    assert inputs["X"].dtype == FUSED_TYPES[name]
    # NumPy rounds a float16 sum before it multiplies.
    tolerance = 1e-3 if name == "float16" else 1e-4
    assert_agrees(outputs, fused(inputs), tolerance)

    generator = np.random.default_rng(index)
    feeds = {key: generator.uniform(-100, 100, (2, 64)).astype(FUSED_TYPES[name]) for key in "XY"}
    assert np.abs(feeds["X"].astype(float) + feeds["Y"]).max() > 127
    with FusionRunner(files / "fused.fer") as runner:
        assert_agrees(runner.run(feeds, index=index), fused(feeds), tolerance)
    np.savez("given.npz", **feeds)
    _, _, outputs = bench(f"--index {index} --iteration 1 --input given.npz", "--popef", files / "fused.fer")
    assert_agrees(outputs, fused(feeds), tolerance)


def test_packing_a_fixed_shape(files, folder):
    report, inputs, outputs = bench(PACK_FLAGS, "--popef", files / "mul.fer")
    stats = report["stats"]
    assert (report["runner"], report["clients"], stats["rows"]) == ("pack", 12, report["requests"])
    assert stats["batches"] < stats["rows"] <= 10 * stats["batches"]
    assert 1 < (stats["tokens"] - stats["padding_tokens"]) / stats["rows"] < 10
    assert inputs["input_ids"].shape[0] == 1
    assert inputs["attention_mask"].all()
    assert_agrees(outputs, {"O": inputs["input_ids"]})

    generator = np.random.default_rng(0)
    requests = [generator.integers(0, [[[1000]], [[2]]], (2, 1, 1 + i % 10), np.int32) for i in range(100)]
    with PackRunner(files / "mul.fer", max_batch=10, timeout=0.002) as runner:
        futures = [runner.submit(list(request)) for request in requests]
    for (ids, mask), future in zip(requests, futures, strict=True):
        assert_agrees(future.result(), {"O": ids * mask})


def test_lengths_are_seeded_and_within_bounds(folder):
    save_model("m.onnx", ENCODER.replace("attention_mask", "valid"))
    flags = "m.onnx --dim S=3..6 --runner pack --maskName valid --calls 40 --seed"
    runs = [bench(f"{flags} {seed}") for seed in (1, 1, 2)]
    tokens = [report["stats"]["tokens"] for report, _, _ in runs]
    assert 3 * 40 < tokens[0] == tokens[1] < 6 * 40
    assert tokens[2] != tokens[0]
    _, inputs, outputs = runs[0]
    assert inputs["valid"].all()
    assert_agrees(outputs, ferrule.compile("m.onnx").instance().run(inputs))


def test_lengths_stay_within_a_table_that_is_read_by_index(folder):
    save_model(
        "m.onnx",
        """placed (float[B, S] x) => (y)
        <float[5] table = {1, 2, 3, 4, 5}, int64 zero = {0}, int64 one = {1}> {
        shape = Shape(x)
        length = Gather(shape, one)
        places = Range(zero, length, one)
        positions = Gather(table, places)
        y = Add(x, positions)
    }""",
    )
    report, _, _ = bench("m.onnx --runner pack --calls 40")
    assert report["stats"]["tokens"] > 40


def test_rows_and_the_text(folder):
    save_model("m.onnx", AFFINE)
    report, inputs, outputs = bench(
        "m.onnx --rows 3 --clients 4 --max-batch 12 --batch-timeout 9 --calls 4 --seconds 0"
    )
    assert (report["stats"]["batches"], report["batch_fill"], inputs["x"].shape) == (1, 1, (3, 3))
    assert_agrees(outputs, {"y": affine(inputs["x"])})
    text = run_command("bench", "m.onnx", "--runner", "model", "--seconds", "0.01").stdout
    assert all(word in text for word in ("8 clients", "0 failed", "% full", "median", "p99", "requests/s"))


def test_failed_requests_are_counted(folder):
    save_model("m.onnx", AFFINE)
    np.save("x.npy", np.zeros((1, 4), np.float32))
    result = run_command("bench", "m.onnx", "--iteration", "7", "--input", "x.npy", "--json", status=1)
    report = json.loads(result.stdout)
    assert (report["failed"], report["latency"], report["requests_per_second"]) == (7, None, 0)
    assert f"7 of 7 requests failed, such as: {report['first_error']}" in result.stderr


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("mul.fer --runner heavy", 2, 'no runner "heavy"'),
        ("--runner pack", 2, "FILE is required"),
        ("mul.fer --popef mul.fer", 2, "excludes"),
        ("mul.fer --runner light --profile", 2, "cannot be timed"),
        ("mul.fer --numThreads 0", 2, "--numThreads takes"),
        ("fused.fer --index 3", 1, "no method"),
        ("mul.fer --maskName other", 1, '--maskName: .*"other"'),
        ("mul.fer --maskName input_ids", 1, 'not the mask.*"attention_mask"'),
        ("mul.fer --dynamicInputName other", 1, '--dynamicInputName: .*"other"'),
        ("wide.fer --dynamicInputName X1", 1, "to be a sequence"),
    ],
)
def test_bad_flags(files, flags, status, message):
    assert re.search(message, command_error("bench", *flags.split(), status=status, cwd=files))


def test_from_python():
    report = ferrule.bench(parse_model(AFFINE), runner="model", clients=3, rows=2, calls=20)
    assert (report["clients"], report["requests"], report["stats"]["rows"]) == (3, 20, 40)
    for keywords in ({"clients": 3}, {"runner": "heavy"}, {"runner": "model", "profile": True}):
        with pytest.raises(ferrule.Error, match="runner"):
            ferrule.bench(parse_model(AFFINE), **keywords)
