"""`stream=` turns a model of a whole signal into one that takes blocks."""

import numpy as np
import onnx.numpy_helper
import pytest

import ferrule
from real_models import folder_case
from streaming_support import assert_streams, random_blocks, run_in_blocks, timings
from support import assert_agrees, available, parse_model, reference_session, run_command, save_model

END = 2**62


def model_of(signature, body, **weights):
    """Each weight is given as a shape, which gets noise, or as a list of integers."""
    model = parse_model(f"model {signature} {{ {body} }}")
    rng = np.random.default_rng(0)
    for name, given in weights.items():
        array = np.array(given) if isinstance(given, list) else rng.uniform(-1, 1, given).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    for node in model.graph.node:
        node.name = f"to_{node.output[-1]}"
    return model


def signal_model(body, length="T", **weights):
    return model_of(f"(float[1, 2, {length}] x) => (float[?, ?, ?] y)", body, **weights)


def noise(*shape):
    return np.random.default_rng(1).uniform(-1, 1, shape).astype(np.float32)


def blocks(total=120):
    return random_blocks(np.random.default_rng(2), total)


def two_layers(length="T"):
    body = "a = Conv(x, w, b)  r = Tanh(a)  y = Conv<dilations = [4]>(r, w, b)"
    return signal_model(body, length, w=(2, 2, 3), b=(2,))


def test_nafx_takes_blocks_of_any_size(tmp_path):
    path = available(folder_case, "nafx").path
    program = ferrule.compile(path, stream={"input": -1}, dims={"block": (0, 4096)})
    sizes = [64, 0, 1, 4096, 4096, 7, 4096, 2048]
    got = assert_streams(program, path, {"input": noise(1, 1, sum(sizes))}, sizes, zeros=13332)
    assert got["output"].shape == (1, 1, sum(sizes))
    assert timings(program, "outputs")["output"]["receptive_field"] == 13333
    assert program.instance().is_real_time
    # Its histories take 1.7 MB, but start the same at every time.
    program.save(tmp_path / "streamed.fer")
    assert (tmp_path / "streamed.fer").stat().st_size < 200_000


def test_a_real_encoder_with_two_inputs_and_recurrent_layers_is_streamed():
    path = available(folder_case, "dfn3_enc").path
    inputs = {"feat_erb": noise(1, 1, 30, 32), "feat_spec": noise(1, 2, 30, 96)}
    assert_streams(ferrule.compile(path, stream=dict.fromkeys(inputs, 2)), path, inputs, blocks(30), 0)


def test_histories_are_named_and_appended_to():
    program = ferrule.compile(two_layers(), stream={"x": 2})
    states = program.summary()["methods"][0]["state"]
    assert [(each["name"], each["shape"], each["update"]) for each in states] == [
        ("x.history", [1, 2, 2], "append"),
        ("to_r.history", [1, 2, 8], "append"),
    ]


@pytest.mark.parametrize(
    ("length", "options", "extent"),
    [
        ("T", {}, "T"),
        (100, {}, "block"),
        ("T", {"dims": {"T": (8, 8)}}, 8),
        ("T", {"dims": {"block": (8, 8)}}, 8),
        (100, {"shapes": {"x": (1, 2, 8)}}, 8),
        ("T", {"shapes": {"x": (1, 2, 8)}}, 8),
        (100, {"shapes": {"x": (1, 2, "n")}, "dims": {"n": (1, 8)}}, "n"),
    ],
)
def test_options_on_the_time_axis_speak_of_a_block(length, options, extent):
    program = ferrule.compile(two_layers(length), stream={"x": 2}, **options)
    method = program.summary()["methods"][0]
    assert method["inputs"][0]["shape"] == method["outputs"][0]["shape"] == [1, 2, extent]
    assert_streams(program, two_layers(), {"x": noise(1, 2, 160)}, [8] * 20, zeros=10)


@pytest.mark.parametrize(
    ("attributes", "size", "zeros", "field", "latency", "counts"),
    [
        ("<dilations = [3]>", 3, 6, 7, 0, [1, 1, 1, 1, 1]),
        ("<pads = [2, 0]>", 3, 0, 3, 0, [1, 1, 1, 1, 1]),
        ("<pads = [2, 2]>", 5, 0, 5, 2, [0, 0, 1, 1, 1]),
        ("<strides = [2]>", 5, 3, 5, 0, [0, 1, 0, 1, 0]),
        ("<strides = [2], pads = [2, 0]>", 3, 0, 3, 0, [1, 0, 1, 0, 1]),
        ('<strides = [2], auto_pad = "SAME_UPPER">', 3, 0, 3, 1, [0, 0, 1, 0, 1]),
    ],
)
def test_a_position_is_returned_as_soon_as_it_is_complete(attributes, size, zeros, field, latency, counts):
    model = signal_model(f"y = Conv{attributes}(x, w)", w=(2, 2, size))
    program = ferrule.compile(model, stream={"x": 2})
    timing, instance = timings(program, "outputs")["y"], program.instance()
    assert (timing["receptive_field"], timing["latency"]) == (field, latency)
    assert [instance.run([noise(1, 2, 1)])["y"].shape[2] for _ in counts] == counts
    assert_streams(program, model, {"x": noise(1, 2, 120)}, blocks(), zeros)


def test_a_fixed_window_may_hold_its_length_as_constants():
    def model(length, start, end, rows):
        body = """a = Conv(x, w, b)  c = Slice(x, start, end, time)  s = Add(a, c)
            t = Transpose<perm = [0, 2, 1]>(s)  r = Reshape(t, rows)  y = MatMul(r, m)"""
        constants = {"start": [start], "end": [end], "time": [2], "rows": [rows, 2]}
        signature = f"(float[1, 2, {length}] x) => (float[?, ?] y)"
        return model_of(signature, body, w=(2, 2, 5), b=(2,), m=(2, 3), **constants)

    for fixed, whole in [
        (model(20, 2, 18, 16), model("T", 2, -2, -1)),
        (model(20, -16, END, 16), model("T", 4, END, -1)),
        (model(5, -1, END, 1), model("T", 4, END, -1)),
    ]:
        assert_streams(ferrule.compile(fixed, stream={"x": 2}), whole, {"x": noise(1, 2, 120)}, blocks(), 4)


@pytest.mark.parametrize("drop", ["f = Flatten(a)", "f = Gather<axis = 2>(a, last)"])
def test_a_window_that_gives_one_row_gives_a_row_for_each_position(drop):
    body = f"last = Constant<value_int = -1>()  a = Conv(x, w)  {drop}  y = Gemm(f, m)"
    model = model_of("(float[1, 2, 5] x) => (float[1, 3] y)", body, w=(4, 2, 5), m=(4, 3))
    program, x = ferrule.compile(model, stream={"x": 2}), noise(1, 2, 30)
    got = run_in_blocks(program, program.instance(), {"x": x}, blocks(30))
    session, padded = reference_session(model), np.pad(x, [(0, 0), (0, 0), (4, 0)])
    rows = [session.run(None, {"x": padded[..., start : start + 5]})[0] for start in range(30)]
    assert_agrees(got, {"y": np.concatenate(rows)})


def test_a_reshape_may_cut_the_signal_into_frames():
    body = "f = Reshape(x, frames)  h = MatMul(f, m)  y = Reshape(h, flat)"
    model = model_of("(float[1, T] x) => (float[1, ?] y)", body, frames=[1, -1, 4], m=(4, 6), flat=[1, -1])
    program = ferrule.compile(model, stream={"x": 1})
    assert assert_streams(program, model, {"x": noise(1, 120)}, blocks(), 0)["y"].shape == (1, 180)


@pytest.mark.parametrize("length", ["T", 24, 40_000])
def test_a_short_time_fourier_transform_gives_each_frame_when_it_is_full(length):
    def model(length):
        body = "step = Squeeze(hop)  y = STFT(x, step, window)"
        return model_of(f"(float[1, {length}, 1] x) => (float[?, ?, ?, ?] y)", body, hop=[4], window=(16,))

    program = ferrule.compile(model(length), stream={"x": 1})
    assert assert_streams(program, model("T"), {"x": noise(1, 120, 1)}, blocks(), 12)["y"].shape == (
        1,
        30,
        9,
        2,
    )


def test_a_two_dimensional_model_has_one_time_axis():
    body = """p = Pad(x, pads)  a = Conv<strides = [1, 2], pads = [0, 1, 0, 1]>(p, w, b)
        y = ConvTranspose<strides = [1, 2]>(a, w)"""
    weights = {"pads": [0, 0, 1, 1, 0, 0, 0, 0], "w": (2, 2, 3, 3), "b": (2,)}
    for bins in 8, "F":
        model = model_of(f"(float[N, 2, T, {bins}] x) => (float[?, ?, ?, ?] y)", body, **weights)
        assert_streams(
            ferrule.compile(model, stream={"x": 2}), model, {"x": noise(2, 2, 120, 8)}, blocks(), 0
        )


def test_an_encoder_and_a_decoder_meet_in_step():
    body = """d = Conv<strides = [2], pads = [1, 1]>(x, w, b)  e = Conv<strides = [2], pads = [1, 1]>(d, w, b)
        u = ConvTranspose<strides = [2], pads = [1, 1]>(e, w, b)  s = Add(u, d)
        v = ConvTranspose<strides = [2], pads = [1, 1]>(s, w, b)  y = Concat<axis = 1>(v, x)"""
    model = signal_model(body, w=(2, 2, 4), b=(2,))
    assert_streams(ferrule.compile(model, stream={"x": 2}), model, {"x": noise(1, 2, 120)}, blocks(), 0)


def test_constants_joined_to_the_start_are_padding():
    model = signal_model("p = Concat<axis = 2>(first, x)  y = Conv(p, w)", first=(1, 2, 3), w=(2, 2, 4))
    assert_streams(ferrule.compile(model, stream={"x": 2}), model, {"x": noise(1, 2, 120)}, blocks(), 0)


def test_several_inputs_and_outputs_start_together():
    signature = "(float[1, 2, T] x, float[1, U, 2] side) => (float[?, ?, ?] near, float[?, ?, ?] far)"
    body = """t = Transpose<perm = [0, 2, 1]>(side)  s = Mul(x, t)
        near = Conv(s, w, b)  far = Conv(near, w, b)"""
    model = model_of(signature, body, w=(2, 2, 3), b=(2,))
    program = ferrule.compile(model, stream={"x": 2, "side": 1})
    got = assert_streams(program, model, {"x": noise(1, 2, 120), "side": noise(1, 120, 2)}, blocks(), 4)
    assert got["near"].shape == got["far"].shape == (1, 2, 120)


def recurrent_model(outputs="float[?, ?, ?, ?] y, float[1, 1, 3] h, float[1, 1, 3] c"):
    return model_of(
        f"(float[1, 2, T] x, float[1, 1, 3] h0, float[1, 1, 3] c0) => ({outputs})",
        """a = Conv(x, k, b)  t = Transpose<perm = [2, 0, 1]>(a)
        y, h, c = LSTM<hidden_size = 3>(t, w, r, , , h0, c0)  score = Sigmoid(h)""",
        k=(2, 2, 3),
        b=(2,),
        w=(1, 12, 2),
        r=(1, 12, 3),
    )


@pytest.mark.parametrize("model", [recurrent_model(), recurrent_model("float[1, 1, 3] score")])
def test_a_recurrent_layer_starts_from_its_inputs_and_gives_its_last_state(model):
    inputs = {"x": noise(1, 2, 120), "h0": noise(1, 1, 3), "c0": -noise(1, 1, 3)}
    assert_streams(ferrule.compile(model, stream={"x": 2}), model, inputs, [0, *blocks(), 0], 2)


def test_a_recurrent_layer_may_keep_its_state_with_the_state_option():
    model, x = recurrent_model(), {"x": noise(1, 2, 120)}
    program = ferrule.compile(model, stream={"x": 2}, state={"h": "h0", "c": "c0"})
    assert ferrule.check(model, program, inputs={"h0": noise(1, 1, 3)})
    instance, other = program.instance(), program.instance()
    for each in instance, other:
        run_in_blocks(program, each, x, blocks())
    other.state = {"c0": other.state["c0"] + 1}
    assert not np.allclose(instance.run(x)["y"][0], other.run(x)["y"][0], atol=1e-3)


def test_a_saved_stream_continues_in_another_instance():
    model = signal_model("y = Conv<strides = [3], pads = [2, 2]>(x, w)", w=(2, 2, 5))
    program = ferrule.compile(model, stream={"x": 2})
    first, second = program.instance(), program.instance()
    first.run([noise(1, 2, 8)])
    second.restore_state(first.save_state())
    np.testing.assert_array_equal(first.run([noise(1, 2, 10)])["y"], second.run([noise(1, 2, 10)])["y"])


def test_methods_keep_their_histories_apart():
    program = ferrule.compile([two_layers(), two_layers()], stream={"x": 2})
    first, second = ({each["name"] for each in method["state"]} for method in program.summary()["methods"])
    assert len(first) == 2
    assert not first & second


@pytest.mark.parametrize("length", ["T", 16])
@pytest.mark.parametrize(
    ("body", "weights", "blamed"),
    [
        ("m = ReduceMean(x, time)  y = Sub(x, m)", {"time": [2]}, r"to_m.*ReduceMean"),
        ("y = Softmax<axis = 2>(x)", {}, r"to_y.*Softmax"),
        ("y = GlobalMaxPool(x)", {}, r"to_y.*GlobalMaxPool"),
        ("y = InstanceNormalization(x, s, s)", {"s": (2,)}, r"to_y.*InstanceNormalization"),
        ("t = Transpose<perm = [0, 2, 1]>(x)  y = MatMul(t, x)", {}, r"to_y.*MatMul"),
        ("y = Slice(x, a, b, time, a)", {"a": [-1], "b": [-END], "time": [2]}, r"to_y.*Slice"),
        ("f = Slice(x, a, b, time)  y = Sub(x, f)", {"a": [-1], "b": [END], "time": [2]}, r"Slice|Sub"),
        ("y = Concat<axis = 2>(x, x)", {}, r"to_y.*Concat"),
        ("y = Reshape(x, flat)", {"flat": [1, 1, -1]}, r'output "y"'),
        (
            """t = Transpose<perm = [2, 0, 1]>(x)
            s, y = GRU<hidden_size = 1, direction = "bidirectional">(t, w, r)""",
            {"w": (2, 3, 2), "r": (2, 3, 1)},
            r"to_y.*GRU.*backwards",
        ),
        (
            "t = Transpose<perm = [2, 0, 1]>(x)  s, h = GRU<hidden_size = 1>(t, w, r)  y = Mul(x, h)",
            {"w": (1, 3, 2), "r": (1, 3, 1)},
            r"to_y.*Mul.*to_h",
        ),
    ],
)
def test_what_needs_the_whole_signal_is_refused_by_name(body, weights, blamed, length):
    with pytest.raises(ferrule.Error, match=blamed) as raised:
        ferrule.compile(signal_model(body, length, **weights), stream={"x": 2})
    assert "cannot be streamed" in str(raised.value)


def test_the_node_that_takes_the_signals_end_is_blamed_and_not_a_later_one():
    body = "last = Constant<value_int = -1>()  f = Gather<axis = 2>(x, last)  y = Softmax<axis = 0>(f)"
    model = model_of("(float[B, 2, T] x) => (float[B, 2] y)", body)
    with pytest.raises(ferrule.Error, match=r'"to_f".*takes the signal\'s end.*fixed window'):
        ferrule.compile(model, stream={"x": 2})


@pytest.mark.parametrize(
    "model",
    [
        signal_model("y = Add(x, places)", 16, places=(1, 2, 16)),
        signal_model("n = Shape<start = 2>(x)  f = Cast<to = 1>(n)  y = Div(x, f)"),
        model_of("(float[1, 2, T] x, float[1, 2, T] side) => (float[?, ?, ?] y)", "y = Add(x, side)"),
    ],
)
def test_an_operand_that_follows_time_or_the_length_is_refused(model):
    with pytest.raises(ferrule.Error, match=r'"to_y".* cannot be streamed: an operand'):
        ferrule.compile(model, stream={"x": 2})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stream": {"z": 2}}, '--stream names "z", which is not an input'),
        ({"stream": {"x": 3}}, "--stream names axis 3 .* 3 axes"),
        ({"stream": {"x": 1}}, "to_a.*cannot be streamed"),
        ({"stream": {"x": 2}, "state": {"y": "x"}}, "both streamed and a state"),
        ({"stream": {"x": 2}, "shapes": {"x": (1, 2, 8)}, "dims": {"block": (1, 4)}}, "contradicts"),
    ],
)
def test_a_wrong_option_gets_a_message(options, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(two_layers(32), **options)


@pytest.mark.parametrize("length", ["T", 11, 40])
def test_check_compares_blocks_with_the_whole_signal(length):
    assert ferrule.check(two_layers(length), stream={"x": 2}, shapes={"x": (1, 2, 3)})
    other = two_layers(length)
    other.graph.node[1].op_type = "Sigmoid"
    assert not ferrule.check(two_layers(length), ferrule.compile(other, stream={"x": 2}))


def test_the_command_checks_and_times_a_streamed_model(tmp_path):
    path = save_model(tmp_path / "model.onnx", two_layers(40))
    assert "passed" in run_command("check", path, "--stream", "x=2").stdout
    timed = run_command("bench", path, "--stream", "x=2", "--against", "onnxruntime", "--seconds", "0.02")
    assert "onnxruntime" in timed.stdout
    assert "PAST" not in timed.stdout
