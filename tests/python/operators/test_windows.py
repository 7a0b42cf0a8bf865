"""Seeded draws of the attributes of convolutions, pools and Resize, on inputs of symbolic size."""

import random

import pytest
from graphs import assert_agrees, parse

SEEDS = range(60)


def listed(draw: random.Random, count: int, low: int, high: int) -> list[int]:
    return [draw.randint(low, high) for _ in range(count)]


def image(channels: int, axes: int) -> str:
    return f"float[2,{channels},{','.join('abc'[:axes])}] x"


def calls(draw: random.Random, least: int = 7) -> list[dict[str, int]]:
    return [dict(zip("abc", listed(draw, 3, least, least + 5), strict=True)) for _ in range(3)]


def padding(draw: random.Random, kernel: list[int], dilations: list[int]) -> str:
    """ONNX Runtime takes no dilation with automatic padding, and no padding as long as a pool's kernel."""
    if max(dilations) == 1 and draw.random() < 0.5:
        return f'auto_pad="{draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}"'
    return f"dilations={dilations}, pads={[draw.randrange(size) for size in kernel * 2]}"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_convolution(op: str, seed: int) -> None:
    draw = random.Random(seed)
    axes, groups, inputs, outputs = listed(draw, 4, 1, 3)
    kernel = listed(draw, axes, 1, 3)
    strides = [draw.randint(1, 3 if op == "Conv" else size) for size in kernel]
    attributes = f"group={groups}, strides={strides}, "
    attributes += padding(draw, kernel, listed(draw, axes, 1, draw.randint(1, 2)))
    if op == "ConvTranspose" and "pads" in attributes:
        attributes += f", output_padding={[draw.randrange(stride) for stride in strides]}"
    weights = [groups * outputs, inputs] if op == "Conv" else [groups * inputs, outputs]
    model = parse(
        f"""({image(groups * inputs, axes)}, float{weights + kernel} w, float[{groups * outputs}] bias) => (y)
        {{ y = {op}<{attributes}>(x, w, bias) }}"""
    )
    assert_agrees(model, *calls(draw))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_pool(op: str, seed: int) -> None:
    draw = random.Random(seed)
    axes = draw.randint(1, 3)
    kernel = listed(draw, axes, 1, 3)
    attributes = padding(draw, kernel, listed(draw, axes, 1, draw.randint(1, 2)))
    strides = [draw.randint(1, 3 if "pads" in attributes else size) for size in kernel]
    attributes += f", kernel_shape={kernel}, strides={strides}"
    if "pads" in attributes:
        attributes += f", ceil_mode={draw.randint(0, 1)}"
    choice = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[op]
    attributes += f", {choice}={draw.randint(1, 3) if op == 'LpPool' else draw.randint(0, 1)}"
    outputs = "y, places" if op == "MaxPool" else "y"
    model = parse(f"({image(3, axes)}) => ({outputs}) {{ {outputs} = {op}<{attributes}>(x) }}")
    assert_agrees(model, *calls(draw))


@pytest.mark.parametrize("seed", SEEDS)
def test_resize(seed: int) -> None:
    draw = random.Random(seed)
    mode = draw.choice(["nearest", "linear", "cubic"])
    coordinates = draw.choice(
        ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    )
    rounding = draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    if draw.random() < 0.5:
        scales = draw.choices([0.5, 0.75, 1, 1.3, 2, 3], k=2)
        target, operands = f"float[4] t = {{1, 1, {scales[0]}, {scales[1]}}}", '"", t'
    else:
        target, operands = f"int64[4] t = {{2, 3, {draw.randint(1, 20)}, {draw.randint(1, 20)}}}", '"", "", t'
    attributes = f'mode="{mode}", coordinate_transformation_mode="{coordinates}", nearest_mode="{rounding}"'
    model = parse(f"({image(3, 2)}) => (y) <{target}> {{ y = Resize<{attributes}>(x, {operands}) }}")
    # Below 4, a scale of 1.3 leaves the shape as it is, and ONNX Runtime then wrongly ignores the scale.
    assert_agrees(model, *calls(draw, least=4))
