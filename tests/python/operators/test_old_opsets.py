"""Operators whose attributes or meaning have changed, in their earlier forms."""

import pytest
from graphs import assert_agrees, parse

import ferrule

IMAGE = "(float[2,4,5,6] x) => (y)"
FOUR = "float[4] a = {1, -2, 0.5, 3}, float[4] v = {1, 2, 0.5, 3}"

GRAPHS = [
    (7, f"{IMAGE} {{ y = Slice<starts=[1, -3], ends=[1000, -1], axes=[1, 3]>(x) }}"),
    (9, f"{IMAGE} {{ y = Slice<starts=[1, 0], ends=[2, 3]>(x) }}"),
    (7, f"{IMAGE} {{ y = Pad<pads=[0, 0, 1, -2, 0, 1, -1, 3], value=1.5>(x) }}"),
    (10, f'{IMAGE} {{ y = Pad<pads=[0, 0, 2, 1, 0, 0, 1, 3], mode="reflect">(x) }}'),
    (7, f"{IMAGE} {{ y = Clip<min=-0.5>(x) }}"),
    (10, f"{IMAGE} {{ y = Clip<min=-0.5, max=0.25>(x) }}"),
    (7, f"{IMAGE} {{ y = Softmax(x) }}"),
    (11, f"{IMAGE} {{ y = LogSoftmax<axis=-2>(x) }}"),
    (11, f"{IMAGE} {{ y = Hardmax<axis=2>(x) }}"),
    (7, f"{IMAGE} {{ u = Unsqueeze<axes=[4, 0]>(x) y = Squeeze<axes=[0]>(u) }}"),
    (11, f"{IMAGE} {{ u = Unsqueeze<axes=[-1, 1]>(x) y = Squeeze(u) }}"),
    (7, "(float[2,7] x) => (a, b) { a, b = Split<axis=1, split=[3, 4]>(x) }"),
    (11, "(float[2,6] x) => (a, b, c) { a, b, c = Split<axis=-1>(x) }"),
    (7, f"{IMAGE} {{ y = ReduceSum<axes=[3, 1], keepdims=0>(x) }}"),
    (13, f"{IMAGE} {{ y = ReduceL2<axes=[-1]>(x) }}"),
    (17, f"{IMAGE} {{ y = ReduceLogSumExp(x) }}"),
    (7, f"{IMAGE} {{ y = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(x) }}"),
    (7, f'{IMAGE} {{ y = Upsample<scales=[1.0, 1.0, 3.0, 2.0], mode="linear">(x) }}'),
    (9, f"{IMAGE} <float[4] s = {{1, 1, 1.7, 2}}> {{ y = Upsample(x, s) }}"),
    (10, f"{IMAGE} <float[4] s = {{1, 1, 0.6, 1.5}}> {{ y = Resize(x, s) }}"),
    (10, f'{IMAGE} <float[4] s = {{1, 1, 0.6, 1.5}}> {{ y = Resize<mode="linear">(x, s) }}'),
    (11, f"{IMAGE} <float[0] e = {{}}, int64[4] s = {{2, 4, 7, 3}}> {{ y = Resize(x, e, e, s) }}"),
    (
        11,
        f"""{IMAGE} <float[0] e = {{}}, float[4] s = {{1, 1, 2, 0.5}}>
        {{ y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn",
                      nearest_mode="floor">(x, e, s) }}""",
    ),
    (7, f"{IMAGE} <{FOUR}> {{ y = BatchNormalization<spatial=1, momentum=0.5>(x, a, v, a, v) }}"),
    (
        7,
        """(float[3,2,2] x, float[2,2] a) => (y) <float[2,2] v = {1, 2, 3, 4}>
        { y = BatchNormalization<spatial=0>(x, a, v, a, v) }""",
    ),
    (7, f"{IMAGE} {{ y = Dropout<ratio=0.3>(x) }}"),
    (7, f"{IMAGE} {{ y = MaxPool<kernel_shape=[2, 3], pads=[1, 0, 0, 2]>(x) }}"),
    (7, f'{IMAGE} {{ y = LpPool<kernel_shape=[2, 2], p=3, auto_pad="SAME_UPPER">(x) }}'),
    (7, f"{IMAGE} {{ y = GlobalLpPool<p=3>(x) }}"),
    (7, f"{IMAGE} {{ y = DepthToSpace<blocksize=2>(x) }}"),
    (7, f"{IMAGE} {{ y = LRN<size=3, alpha=0.5>(x) }}"),
    (
        7,
        "(float[3,2] a, float[4,3] b, float[1] c) => (y) { y = Gemm<transA=1, transB=1, beta=0.5>(a, b, c) }",
    ),
    (9, "(float[3,3] x, float[1,2] u) => (y) <int64[1,2] i = {2, 1}> { y = Scatter(x, i, u) }"),
    (18, f"{IMAGE} <float[2] a = {{2, -1}}> {{ y = GroupNormalization<num_groups=2>(x, a, a) }}"),
]


@pytest.mark.parametrize(("opset", "graph"), GRAPHS, ids=range(len(GRAPHS)))
def test_agrees(opset: int, graph: str) -> None:
    assert_agrees(parse(graph, opset))


def test_a_form_from_before_opset_7_is_refused() -> None:
    model = parse("(float[2,3] a, float[2] b) => (y) { y = Add<broadcast=1, axis=0>(a, b) }", 6)
    with pytest.raises(ferrule.Error, match=r"Add of opset 6 \(1 node\)"):
        ferrule.compile(model)


def test_an_opset_that_is_too_new_warns() -> None:
    with pytest.warns(ferrule.CompileWarning, match="opset is 1000"):
        ferrule.compile(parse("(float[2] x) => (y) { y = Relu(x) }", 1000))
