"""The xnnpack backend agrees with ONNX Runtime, and refuses what it would get wrong.

FERRULE_GRAPH_SEEDS=1000:5000 tries those seeds in place of the usual few.
"""

import os
import random
import re
import struct

import numpy as np
import onnx
import pytest
from random_models import random_case
from wire import xxh3
from xnnpack_models import random_chain

import ferrule
from architectures import mobilenet_v2, resnet18
from real_models import folder_case
from seeded import seeds
from support import assert_agrees, available, flops_share, parse_model, reference_session, run_reference

SEEDS = seeds(40)
EVERY_NODE = {"*": "xnnpack"}
WHEREVER_IT_CAN = {"*": "xnnpack?"}


def model_of(inputs, body):
    """In `body`, a word such as w5x3 is a constant of that shape, and an assignment to `y` ends it."""
    model = parse_model(
        f"test ({inputs}) => (y) {{ {body if '= ' in body.split('<')[0] else 'y = ' + body} }}", 19
    )
    rng = np.random.default_rng(0)
    for word in sorted(set(re.findall(r"\bw\d[\dx]*", body))):
        values = rng.uniform(-1, 1, [int(n) for n in word[1:].split("x")]).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, word))
    return model


def noise(model, **sizes):
    rng = np.random.default_rng(1)
    shapes = {x.name: x.type.tensor_type.shape.dim for x in model.graph.input}
    return {
        name: rng.uniform(-3, 3, [sizes.get(d.dim_param, d.dim_value) for d in shape]).astype(np.float32)
        for name, shape in shapes.items()
    }


def assert_calls_agree(program, model, *calls, threads=1):
    instance, session = program.instance(threads=threads), reference_session(model)
    for inputs in calls or [noise(model)]:
        assert_agrees(instance.run(inputs), run_reference(session, inputs))


def resize(x, attributes, scales="", sizes=""):
    if scales:
        return x, f's = Constant<value_floats=[{scales}]>() y = Resize<{attributes}>(x, "", s)'
    return x, f's = Constant<value_ints=[{sizes}]>() y = Resize<{attributes}>(x, "", "", s)'


def linear(mode):
    return f'mode="linear", coordinate_transformation_mode="{mode}"'


def clip(output, x, low, high):
    bounds = f"{output}0 = Constant<value_float={low}>() {output}1 = Constant<value_float={high}>()"
    return f"{bounds} {output} = Clip({x}, {output}0, {output}1) "


SIGNAL, IMAGE, VOLUME = "float[2, 6, 19] x", "float[2, 6, 11, 9] x", "float[1, 2, 5, 4, 3] x"

TAKEN = [
    (SIGNAL, "Conv<pads=[4, 0], dilations=[2]>(x, w5x6x3, w5)"),
    (IMAGE, "Conv<strides=[2, 3], pads=[0, 1, 2, 3]>(x, w7x6x3x2)"),
    (IMAGE, 'Conv<auto_pad="SAME_LOWER", group=2>(x, w10x3x4x4, w10)'),
    (IMAGE, "Conv<group=6, pads=[1, 1, 1, 1]>(x, w6x1x3x3, w6)"),
    (IMAGE, "Conv<group=6, pads=[6, 6, 6, 6], strides=[2, 2]>(x, w6x1x5x5)"),
    (IMAGE, "Conv<group=6>(x, w12x1x1x1)"),
    (SIGNAL, "ConvTranspose<strides=[4], pads=[2, 2]>(x, w6x5x8, w5)"),
    (IMAGE, "ConvTranspose<strides=[2, 3], output_padding=[1, 2], group=3>(x, w6x2x3x2)"),
    (SIGNAL, "p = MatMul(x, w19x7) y = Add(w7, p)"),
    (VOLUME, "MatMul(x, w3x4)"),
    ("float[19] x", "MatMul(x, w19x1)"),
    ("float[3, 5] x", "Gemm<transA=1, transB=1, alpha=0.5>(x, w7x3, w5x7)"),
    (IMAGE, "MaxPool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(x)"),
    (IMAGE, "MaxPool<kernel_shape=[5, 1], pads=[4, 0, 2, 0]>(x)"),
    (SIGNAL, "MaxPool<kernel_shape=[3], dilations=[2]>(x)"),
    (IMAGE, "AveragePool<kernel_shape=[3, 4], pads=[1, 2, 2, 0]>(x)"),
    (IMAGE, "AveragePool<kernel_shape=[2, 2], strides=[3, 4]>(x)"),
    (SIGNAL, "AveragePool<kernel_shape=[3], strides=[3], pads=[2, 1], count_include_pad=1, ceil_mode=1>(x)"),
    (VOLUME, "GlobalAveragePool(x)"),
    (IMAGE, "a = Constant<value_ints=[0, 2]>() y = ReduceMean<keepdims=0>(x, a)"),
    (IMAGE, "Softmax<axis=1>(x)"),
    (SIGNAL, "LayerNormalization(x, w19, w19)"),
    *[
        ("float[3, 1, 5] x, float[7, 1] z", f"{op}(x, z)")
        for op in ("Add", "Sub", "Mul", "Div", "Min", "Max")
    ],
    ("float x, float z", "Sub(x, z)"),
    ("float[2, 1, 3, 1, 2, 1] x, float[1, 2, 1, 3, 1, 5] z", "Sub(x, z)"),
    *[
        (SIGNAL, f"{op}(x)")
        for op in ("Abs", "Neg", "Floor", "Ceil", "Round", "Reciprocal", "Relu", "Sigmoid")
    ],
    *[(SIGNAL, f"{op}<alpha=0.3>(x)") for op in ("Elu", "LeakyRelu", "HardSigmoid")],
    (SIGNAL, "HardSwish(x)"),
    (SIGNAL, "a = Abs(x) y = Sqrt(a)"),
    (SIGNAL, "s = Sigmoid(x) y = Mul(x, s)"),
    (SIGNAL, clip("a", "x", -1.0, 0.0) + clip("y", "a", 1.0, 2.0)),
    (SIGNAL, clip("y", "x", 2.0, 1.0)),
    (IMAGE, "c = Conv(x, w5x6x1x1) y = PRelu(c, w5x1x1)"),
    (IMAGE, "PRelu(x, w11x9)"),
    (
        SIGNAL,
        "p = Constant<value_ints=[1, 0, 2, 0, 3, 1]>() v = Constant<value_float=1.5>() y = Pad(x, p, v)",
    ),
    *[resize(IMAGE, linear(m), sizes="2, 6, 7, 20") for m in ("half_pixel", "align_corners", "asymmetric")],
    resize("float[1, 1, 600] x", linear("pytorch_half_pixel"), "1.0, 1.0, 2.0"),
    resize(IMAGE, 'mode="nearest"', "1.0, 1.0, 2.0, 3.0"),
    (IMAGE, "c = Conv(x, w8x6x1x1) d = DepthToSpace<blocksize=2>(c) y = Conv(d, w3x2x2x2)"),
    (IMAGE, 'c = Conv(x, w8x6x1x1) d = DepthToSpace<blocksize=2, mode="CRD">(c) y = Conv(d, w3x2x2x2)'),
    (IMAGE, "c = Conv(x, w4x6x1x1) f = Flatten(c) y = Gemm(f, w396x3)"),
    ("float[5, 5] x", "t = Transpose(x) y = Sub(x, t)"),
]

REFUSED = [
    (VOLUME, "Conv(x, w3x2x2x2x2)", "at most 2 axes"),
    (f"{SIGNAL}, float[4, 6, 3] k", "Conv(x, k)", "constant float32 weights"),
    (SIGNAL, "ConvTranspose<output_padding=[1], dilations=[2]>(x, w6x5x2)", "output padding"),
    ("float[3, 4] x, float[4, 5] z", "MatMul(x, z)", "constant float32 matrix"),
    (IMAGE, "MaxPool<kernel_shape=[1, 1], strides=[2, 2]>(x)", "one element"),
    (SIGNAL, "MaxPool<kernel_shape=[3], dilations=[2], pads=[1, 1]>(x)", "dilates only"),
    (SIGNAL, "AveragePool<kernel_shape=[3], dilations=[2]>(x)", "dilates only"),
    (SIGNAL, "LogSoftmax(x)", "no log softmax"),
    (SIGNAL, "ReduceMax(x)", "only reduction"),
    (SIGNAL, "Tanh(x)", "no tanh"),
    (SIGNAL, "Elu<alpha=-1.0>(x)", "alpha"),
    (SIGNAL, "m = Constant<value_float=inf>() y = Mul(x, m)", "infinity"),
    ("float[2, 1, 2, 1, 2, 1, 2] x", "Abs(x)", "6 axes"),
    (
        SIGNAL,
        'p = Constant<value_ints=[0, 0, 1, 0, 0, 1]>() y = Pad<mode="edge">(x, p)',
        "only with a constant",
    ),
    (*resize(IMAGE, linear("half_pixel"), "1.0, 1.0, 1.5, 1.5"), "give Resize sizes"),
    (*resize(IMAGE, linear("pytorch_half_pixel"), sizes="2, 6, 1, 4"), "coordinate modes"),
    (*resize("float[1, 1, 600] x", linear("half_pixel"), sizes="1, 1, 777"), "256 pixels"),
    (*resize(IMAGE, 'mode="cubic"', "1.0, 1.0, 2.0, 2.0"), "no cubic"),
    (*resize(IMAGE, 'mode="nearest", nearest_mode="floor"', "1.0, 1.0, 2.0, 2.0"), "repeats each pixel"),
]


@pytest.mark.parametrize(("inputs", "body"), TAKEN)
def test_an_operator_that_it_takes_agrees(inputs, body):
    model = model_of(inputs, body)
    program = ferrule.compile(model, place=EVERY_NODE)
    assert program.summary()["backends"]["xnnpack"]["subgraphs"] == 1
    assert_calls_agree(program, model)


@pytest.mark.parametrize(("inputs", "body", "reason"), REFUSED)
def test_a_near_miss_is_refused_with_its_reason(inputs, body, reason):
    with pytest.raises(ferrule.Error, match=reason):
        ferrule.compile(model_of(inputs, body), place=EVERY_NODE)


@pytest.mark.parametrize("name", ["yolox_nano", "yunet"])
def test_it_takes_most_of_a_detector(name):
    case = available(folder_case, name)
    program = ferrule.compile(case.path, backend="xnnpack")
    assert flops_share(program, "xnnpack") >= 0.9
    assert_calls_agree(program, case.path, case.inputs(np.random.default_rng(0)), threads=2)


@pytest.mark.parametrize("build", [mobilenet_v2, resnet18])
def test_it_takes_a_classifier_whole_at_any_size_and_stores_its_weights_once(build):
    model = build("N", "S")
    program = ferrule.compile(model, backend="xnnpack")
    assert flops_share(program, "xnnpack") == 1
    assert program.summary()["backends"]["xnnpack"]["subgraphs"] == 1
    assert len(bytes(program)) < 1.05 * model.ByteSize()
    assert_calls_agree(program, model, noise(model, N=1, S=224), noise(model, N=3, S=33))


CHANGING = model_of(
    "float[N, 3, H, W] x",
    """c = Conv<auto_pad="SAME_UPPER", strides=[2, 2]>(x, w8x3x3x3, w8) r = Relu(c)
    u = ConvTranspose<strides=[3, 3], pads=[1, 1, 1, 1]>(r, w8x4x3x3)
    p = MaxPool<kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1]>(u)
    s = Softmax<axis=2>(p) m = GlobalAveragePool(p) e = Mul(s, m) y = Flatten<axis=2>(e)""",
)


@pytest.mark.parametrize("threads", [1, 3])
def test_shapes_may_change_from_call_to_call(threads):
    sizes = [(1, 8, 8), (1, 8, 8), (3, 31, 17), (0, 5, 5), (2, 1, 1), (1, 64, 3), (1, 8, 8)]
    calls = [noise(CHANGING, N=n, H=h, W=w) for n, h, w in sizes]
    assert_calls_agree(ferrule.compile(CHANGING, place=EVERY_NODE), CHANGING, *calls, threads=threads)


@pytest.mark.parametrize("inputs", [1, 3, 4, 9])
def test_threads_may_share_the_outputs_of_a_dense_layer(inputs):
    model = model_of(f"float[2, {inputs}] x", f"MatMul(x, w{inputs}x70)")
    assert_calls_agree(ferrule.compile(model, place=EVERY_NODE), model, threads=4)


def test_denormals_are_kept_where_the_model_counts_on_them():
    model = model_of(SIGNAL, "k = Constant<value_float=1e-37>() r = Relu(x) a = Add(r, k) y = Log(a)")
    model.graph.node[0].attribute[0].f = 1e-40
    assert_calls_agree(ferrule.compile(model, place=WHEREVER_IT_CAN), model)


def test_the_same_model_gives_the_same_bytes():
    assert len({bytes(ferrule.compile(CHANGING, place=EVERY_NODE)) for _ in range(3)}) == 1


def test_an_empty_input_may_give_an_output_that_is_not():
    model = model_of("float[2, N] x", "p = Constant<value_ints=[0, 1, 0, 2]>() z = Pad(x, p) y = Sigmoid(z)")
    assert_calls_agree(ferrule.compile(model, place=EVERY_NODE), model, noise(model, N=0), noise(model, N=3))


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="it counts threads in /proc")
def test_the_subgraphs_of_an_instance_share_their_threads():
    model = model_of(SIGNAL, "a = Abs(x) b = Tanh(a) c = Neg(b) d = Tanh(c) y = Sigmoid(d)")
    program = ferrule.compile(model, place=WHEREVER_IT_CAN)
    assert program.summary()["backends"]["xnnpack"]["subgraphs"] == 3
    before = set(os.listdir("/proc/self/task"))
    instance = program.instance(threads=4)
    instance.run(noise(model))
    each = min(4, ferrule._native.usable_cores()) - 1
    assert len(set(os.listdir("/proc/self/task")) - before) == each + each, "Ferrule's workers and XNNPACK's"


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 37, -1])
def test_nan_and_infinity_in_an_input_are_kept(special, place):
    model = model_of("float[1, 3, 15] x", "c = Conv(x, w4x3x3) s = Sigmoid(c) y = MatMul(s, w13x2)")
    ordinary, odd = noise(model), noise(model)
    odd["x"].flat[place] = special
    assert_calls_agree(ferrule.compile(model, place=EVERY_NODE), model, ordinary, odd, ordinary)


@pytest.mark.parametrize(
    "body",
    [
        "r = Sqrt(x) a = Add(r, x) y = Sigmoid(a)",
        "f = Floor(x) d = Div(f, f) y = Sigmoid(d)",
        "h = Constant<value_float=3e38>() m = Mul(x, h) y = Sub(m, m)",
    ],
)
def test_nan_that_arises_inside_is_kept(body):
    model = model_of(SIGNAL, body)
    assert np.isnan(run_reference(reference_session(model), noise(model))["y"]).any()
    assert_calls_agree(ferrule.compile(model, place=EVERY_NODE), model)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_chain_agrees(seed):
    model, inputs = random_chain(seed)
    print(onnx.printer.to_text(model.graph)[-2000:])
    program = ferrule.compile(model, place=WHEREVER_IT_CAN, optimize=seed % 2 == 0)
    assert program.summary()["backends"]["xnnpack"]["nodes"] > 0
    assert_calls_agree(program, model, inputs, threads=1 + seed % 3 // 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_agrees(seed):
    case = random_case(seed)
    instance = ferrule.compile(case.model, dims=case.dims, place=WHEREVER_IT_CAN).instance()
    for inputs, reference in zip(case.calls, case.references, strict=True):
        assert_agrees(instance.run(inputs), reference)


def sealed(file):
    """With the checksums that its contents have: see format/header.h."""
    start, count = struct.unpack_from("<QQ", file, 32)
    struct.pack_into("<Q", file, 48, xxh3(file[start : start + count]))
    struct.pack_into("<Q", file, 16, xxh3(file[24:start]))
    return bytes(file)


def test_ordinary_calls_do_not_go_to_the_cpu_form():
    """The constant is stored for XNNPACK first, and so a change there shows only in XNNPACK's result."""
    model = model_of(SIGNAL, "k = Constant<value_float=1234.5>() y = Mul(x, k)")
    file = bytes(ferrule.compile(model, place=EVERY_NODE))
    changed = file.replace(struct.pack("<f", 1234.5), struct.pack("<f", 2), 1)
    x = noise(model)["x"]
    np.testing.assert_array_equal(ferrule.load(sealed(bytearray(changed))).instance().run([x])["y"], 2 * x)


def test_a_damaged_blob_gives_an_error_or_some_result():
    file = bytes(ferrule.compile(CHANGING, place=EVERY_NODE))
    blob = struct.unpack_from("<Q", file, 32)[0]
    metadata_bytes = 4 + struct.unpack_from("<I", file, blob)[0]
    inputs, rng, errors = noise(CHANGING, N=1, H=6, W=5), random.Random(0), set()
    for _ in range(75 * len(SEEDS)):
        damaged = bytearray(file)
        for _ in range(rng.choice([1, 1, 3])):
            place = blob + rng.randrange(metadata_bytes) // 4 * 4 + rng.choice([0, 0, 0, 1, 2, 3])
            damaged[place] = rng.choice([0, 255, rng.randrange(32), damaged[place] ^ 1 << rng.randrange(8)])
        try:
            ferrule.load(sealed(damaged)).instance().run(inputs)
        except ferrule.Error as error:
            errors.add(str(error))
    for fault in ["malformed", "a tensor of an", "a node of an", "formula in an", "do not fit together"]:
        assert any(fault in error for error in errors), fault
    assert not any("checksum" in error for error in errors)
