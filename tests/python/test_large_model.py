"""A model with more than 2 GB of weights, which ONNX can hold only as external data."""

import numpy as np
import onnx

import ferrule
from support import parse_model, run_command, save_model

ROWS, WIDTH = 540_000, 1024


def test_weights_past_two_gigabytes_keep_their_places(folder):
    picked = np.array([0, ROWS // 2, ROWS - 1])
    rows = np.random.default_rng(0).random((len(picked), WIDTH), np.float32)
    tail = np.arange(WIDTH, dtype=np.float32)
    with open("weights.bin", "wb") as weights:
        for index, row in zip([*picked, ROWS], [*rows, tail], strict=True):
            weights.seek(int(index) * row.nbytes)
            weights.write(row.tobytes())

    model = parse_model("lookup (int64[N] index) => (y) { row = Gather(table, index) y = Add(row, tail) }")
    for name, shape, offset in [("table", [ROWS, WIDTH], 0), ("tail", [WIDTH], ROWS * tail.nbytes)]:
        tensor = model.graph.initializer.add(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        place = {"location": "weights.bin", "offset": offset, "length": 4 * np.prod(shape)}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))

    program = folder / "large.fer"
    try:
        run_command("compile", save_model("large.onnx", model), "-o", program)
        assert program.stat().st_size > 2**31
        np.testing.assert_array_equal(ferrule.load(program).instance().run([picked])["y"], rows + tail)
    finally:
        program.unlink(missing_ok=True)
