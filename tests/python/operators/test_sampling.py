"""Operators that sample, place or pick elements, with symbolic sizes."""

from __future__ import annotations

import numpy as np
import pytest
from graphs import assert_agrees, noise, runtime, specification
from single_nodes import one_node

import ferrule

IMAGES = [{"N": 2, "D": 3, "H": 5, "W": 4, "P": 3}, {"N": 1, "D": 2, "H": 2, "W": 7, "P": 6}]
BOXES = [[0.3, 0.6, 6.1, 8.2], [-5, -4, 3.3, 2.1], [4.2, 4.2, 4.2, 4.2], [2.2, 1.1, 19, 17], [5, 6, 1, 2]]


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "inputs", ["float[N, 2, H, W] x, float[N, P, 3, 2] g", "float[N, 1, D, H, W] x, float[N, 2, 1, P, 3] g"]
)
def test_grid_sample(inputs: str, mode: str, padding: str, corners: int) -> None:
    op = f'GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {corners}>'
    assert_agrees(one_node(op, inputs), *IMAGES, oracle=specification if mode == "cubic" else runtime)


def test_grid_sample_takes_no_infinity_from_the_border() -> None:
    model = one_node('GridSample<mode = "bilinear">', "float[1, 1, 1, 2] x, float[1, 1, 2, 2] g", opset=16)
    assert_agrees(model, {"x": [[[[np.inf, 1]]]], "g": [[[[-9, 0], [1.2, 0]]]]})


@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grid(corners: int) -> None:
    op = f"AffineGrid<align_corners = {corners}>"
    flat = one_node(op, "float[N, 2, 3] theta, int64[4] size")
    assert_agrees(flat, {"N": 2, "size": [2, 3, 4, 5]}, {"N": 1, "size": [1, 1, 1, 3]})
    assert_agrees(one_node(op, "float[N, 3, 4] theta, int64[5] size"), {"N": 2, "size": [2, 1, 2, 3, 4]})


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(mode: str, ratio: int, opset: int) -> None:
    model = one_node(
        f'RoiAlign<mode = "{mode}", sampling_ratio = {ratio}, output_height = 2, output_width = 3,'
        " spatial_scale = 0.5>",
        "float[N, 3, H, W] x, float[R, 4] boxes, int64[R] images",
        opset=opset,
    )
    calls = [IMAGES[0] | {"boxes": BOXES[:4], "images": [1, 0, 0, 1]}, IMAGES[1] | {"R": 0}]
    assert_agrees(model, *calls)


def test_max_roi_pool() -> None:
    op = "MaxRoiPool<pooled_shape = [2, 3], spatial_scale = 0.5>"
    regions = [[i % 2, *box] for i, box in enumerate(BOXES)]
    model = one_node(op, "float[N, 3, H, W] x, float[R, 5] regions", opset=21)
    assert_agrees(model, IMAGES[0] | {"regions": regions}, IMAGES[1] | {"regions": regions[::2]})


def test_deform_conv() -> None:
    model = one_node(
        "DeformConv<group = 2, offset_group = 3, strides = [2, 1], dilations = [1, 2], pads = [1, 0, 0, 1]>",
        "float[N, 6, H, W] x, float[4, 3, 2, 2] w, float[N, 24, A, B] offsets, float[4] b,"
        "float[N, 12, A, B] m",
    )
    assert_agrees(model, IMAGES[0] | {"A": 3, "B": 3}, IMAGES[1] | {"A": 1, "B": 6})


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("weights", ["_", "float[3] w"])
@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses(op: str, weights: str, reduction: str) -> None:
    op = f'{op}<reduction = "{reduction}", ignore_index = -100>'
    model = one_node(op, f"float[N, 3, D] x, int64[N, D] t, {weights}", opset=17)
    calls = [IMAGES[0] | {"t": [[0, -100, 2], [1, 1, 0]]}, IMAGES[1] | {"t": [[2, 1]]}]
    assert_agrees(model, *calls, oracle=specification)
    with pytest.raises(ferrule.Error, match="a target is negative, or is not under 3"):
        ferrule.compile(model).instance().run(noise(model, **IMAGES[1], t=[[-1, 0]]))


@pytest.mark.parametrize(("batch", "x"), [(0, "int32[N, H, W] x"), (1, "float[H, N] x")])
def test_reverse_sequence(batch: int, x: str) -> None:
    model = one_node(f"ReverseSequence<batch_axis = {batch}, time_axis = {1 - batch}>", f"{x}, int64[N] n")
    assert_agrees(model, IMAGES[0] | {"n": [5, 3]}, IMAGES[1] | {"n": [0]})
    with pytest.raises(ferrule.Error, match="a length is negative, or is not under 3"):
        ferrule.compile(model).instance().run(noise(model, **IMAGES[1], n=[3]))


def test_max_unpool() -> None:
    op = "MaxUnpool<kernel_shape = [3], strides = [2], pads = [1, 0]>"
    model = one_node(op, "float[N, 1, D] x, int64[N, 1, D] at", opset=21)
    assert_agrees(model, IMAGES[0] | {"at": [[[0, 2, 5]], [[7, 7, 11]]]}, IMAGES[1] | {"at": [[[1, 3]]]})


def test_col2im() -> None:
    op = "Col2Im<strides = [2, 1], dilations = [1, 2], pads = [1, 0, 0, 1]>"
    model = one_node(op, "float[N, 12, L] x, int64[2] image, int64[2] block")
    calls = [
        {"N": 2, "L": 9, "image": [5, 4], "block": [2, 2]},
        {"N": 1, "L": 3, "image": [2, 2], "block": [3, 1]},
    ]
    assert_agrees(model, *calls)


def test_center_crop_pad() -> None:
    model = one_node("CenterCropPad<axes = [-1, 1]>", "float[N, H, W] x, int64[2] shape")
    assert_agrees(model, *(image | {"shape": shape} for image in IMAGES for shape in ([7, 2], [1, 8])))


@pytest.mark.parametrize(
    ("source", "code", "target"),
    [("float", 6, np.int32), ("float16", 4, np.uint16), ("int64", 13, np.uint64), ("double", 7, np.int64)],
)
def test_bit_cast(source: str, code: int, target: type) -> None:
    model = one_node(f"BitCast<to = {code}>", f"{source}[N, H] x", opset=26)
    assert_agrees(model, *IMAGES, oracle=lambda _, feeds: [feeds["x"].view(target)])


def test_bit_cast_keeps_the_width() -> None:
    with pytest.raises(ferrule.Error, match="float32 and int64 differ in width"):
        ferrule.compile(one_node("BitCast<to = 7>", "float[2] x", opset=26))


@pytest.mark.parametrize("classes", [3, 37, 100])
def test_a_confident_prediction_keeps_the_digits_of_its_loss(classes: int) -> None:
    model = one_node('SoftmaxCrossEntropyLoss<reduction = "none">', "float[N, C] x, int64[N] t")
    x = np.zeros((2, classes), np.float32)
    x[0, 1] = x[1, 1] = x[1, 2] = 25
    y = ferrule.compile(model).instance().run({"x": x, "t": np.array([1, 2])})["y"]
    np.testing.assert_allclose(y, np.log1p([(classes - 1) * np.exp(-25.0), 1]), rtol=1e-5)
