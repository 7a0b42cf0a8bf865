"""The example of a backend that is written outside the tree."""

import numpy as np
import onnx
import pytest

import ferrule
from support import (
    BUILD,
    assert_agrees,
    command_error,
    parse_model,
    reference_session,
    run_command,
    run_program,
    run_reference,
    save_model,
)

pytestmark = pytest.mark.usefixtures("folder")

EXAMPLE = BUILD / "examples" / "own_backend" / "sparse_example"
X = np.random.default_rng(0).uniform(-1, 1, (2, 3, 8)).astype(np.float32)
NUMBERS = " ".join(map(str, X.flat))


@pytest.fixture
def pruned(folder):
    """Compiles three pruned layers and a whole one to m.fer, and returns the model."""
    model = parse_model(
        """pruned (float[2, 3, 8] x) => (float[2, 3, 4] y) {
            a = MatMul(x, first)
            b = MatMul(a, second)
            c = Tanh(b)
            d = MatMul(c, whole)
            e = Add(d, a)
            y = MatMul(e, last)
        }"""
    )
    rng = np.random.default_rng(1)
    for name, shape in {"first": (8, 6), "second": (6, 5), "whole": (5, 6), "last": (6, 4)}.items():
        weights = rng.uniform(-1, 1, shape).astype(np.float32)
        if name != "whole":
            weights.flat[np.arange(weights.size) % 7 != 0] = 0
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    run_program(EXAMPLE, "compile", save_model("m.onnx", model), "m.fer")
    return model


def test_it_takes_the_pruned_layers_and_agrees(pruned):
    got = np.array(run_program(EXAMPLE, "run", "m.fer", input=NUMBERS).stdout.split(), np.float32)
    assert_agrees({"y": got.reshape(2, 3, 4)}, run_reference(reference_session(pruned), {"x": X}))


def test_its_program_is_inspected_without_it_but_not_loaded(pruned):
    text = run_command("inspect", "m.fer").stdout
    assert "sparse: 3 nodes in 2 subgraphs" in text
    assert "sparse, 1 node: under three quarters of its weights are zeros" in text
    assert 'needs the backend "sparse"' in command_error("run", "m.fer")
    with pytest.raises(ferrule.Error, match='needs the backend "sparse"'):
        ferrule.load("m.fer")


def test_it_refuses_a_blob_with_any_count_or_index_damaged(pruned, folder):
    data = (folder / "m.fer").read_bytes()
    start = data.index(b"SPR1")
    words = np.frombuffer(data, np.uint32, offset=start, count=(len(data) - start) // 4)
    first_product = 4 + words[2]
    first_entry = first_product + 5 + words[first_product + 3]
    for word in range(first_entry + 1):
        place = start + 4 * word
        (folder / "bad.fer").write_bytes(data[:place] + b"\xff\xff\xff\x7f" + data[place + 4 :])
        assert '"sparse"' in run_program(EXAMPLE, "run", "bad.fer", input=NUMBERS, status=1).stderr, word
