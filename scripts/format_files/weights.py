"""Each layout and precision of weights. No width is a multiple of a panel's, so that padding is kept too."""

from __future__ import annotations

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import ferrule
from format_files.graph import Array, Graph
from format_files.records import Files, checked, recorded


def convolutions() -> Files:
    g = Graph()
    x = g.input("x", 1, 4, 5, 4)
    g.output(
        "Relu", g("Conv", x, g.noise(6, 2, 2, 3), g.noise(6), group=2, strides=[2, 1], pads=[1, 0, 0, 1])
    )
    g.output("Conv", x, g.noise(4, 1, 3, 3), g.noise(4), group=4, dilations=[2, 1], pads=[1, 1, 1, 1])
    g.output("ConvTranspose", x, g.noise(4, 1, 3, 2), strides=[2, 1], pads=[1, 0, 0, 1])
    g.output("Conv", x, g.input("taps", 3, 4, 2, 2))
    g.output("Conv", g.input("volume", 1, 2, 3, 3, 3), g.noise(3, 2, 2, 2, 2))
    codes, taps = g.codes(np.uint8, 0, 255, 1, 2, 3, 4), g.codes(np.uint8, 0, 255, 3, 2, 2, 2)
    g.output("ConvInteger", g.fed("codes", codes), g.fed("coded_taps", taps))
    return checked(g)


def doubles() -> Files:
    """ONNX Runtime has no convolution of that type."""
    g = Graph()
    taps = g.noise(3, 2, 2).astype(np.float64)
    y = g.output("Conv", g.input("x", 1, 2, 5, dtype=np.float64), taps)
    feeds = g.noise(2, 1, 2, 5).astype(np.float64)
    calls = [({"x": x}, {y: np.einsum("ncpt,oct->nop", sliding_window_view(x, 2, 2), taps)}) for x in feeds]
    return recorded(ferrule.compile(g.model()), calls)


def large_images() -> Files:
    """These forms are picked for the bounds, so the record can hold small images."""
    g = Graph()
    x = g.fed("x", g.noise(1, 16, 6, 5), 1, 16, "H", "W")
    g.output("Conv", x, g.noise(12, 16, 3, 3), g.noise(12), pads=[1, 1, 1, 1])
    wide = g("Relu", g("Conv", x, g.noise(20, 16, 1, 1), g.noise(20)))
    mixed = g("Relu", g("Conv", wide, g.noise(20, 1, 3, 3), g.noise(20), group=20, pads=[1, 1, 1, 1]))
    g.output("Add", g("Conv", mixed, g.noise(16, 20, 1, 1), g.noise(16)), x)
    return checked(g, dims={"H": (1, 64), "W": (1, 64)})


def integers() -> Files:
    """Scales are powers of two, so that no CPU rounds a code another way."""
    g = Graph()
    rows = g.fed("rows", g.codes(np.uint8, 0, 255, 3, 10))
    image = g.fed("image", g.codes(np.uint8, 0, 255, 1, 6, 3, 4))
    g.output("MatMulInteger", rows, g.codes(np.uint8, 0, 255, 10, 18), np.uint8(120), np.uint8(3))
    for group, shape in (2, (4, 3, 2, 2)), (6, (6, 1, 3, 3)):
        x = image, np.float32(2**-4), np.uint8(125)
        w = g.codes(np.uint8, 0, 255, *shape), np.float32(2**-6), np.uint8(131)
        y = np.float32(2**-1), np.uint8(110)
        g.output("QLinearConv", *x, *w, *y, g.codes(np.int32, -999, 999, shape[0]), group=group, pads=[1] * 4)
    return checked(g)


def blocks() -> Files:
    g = Graph()

    def dequantised(dtype: type, low: int, high: int, block: int, has_zeros: bool) -> str:
        shape = (32 // block, 18) if block else (18,)
        scales = (2 + g.noise(*shape)) / np.float32(4 * high)
        zeros = [g.codes(dtype, low, high, *shape)] if has_zeros else []
        codes = g.codes(dtype, low, high, 32, 18)
        return g("DequantizeLinear", codes, scales, *zeros, axis=0 if block else 1, block_size=block)

    codes = g.fed("codes", g.codes(np.uint8, 0, 255, 2, 32))
    for x in g.input("x", 2, 32), g("DequantizeLinear", codes, np.float32(0.01), np.uint8(120)):
        g.output("MatMul", x, dequantised(np.int8, -127, 127, 0, has_zeros=False))
        g.output("MatMul", x, dequantised(np.int8, -127, 127, 16, has_zeros=False))
        g.output("MatMul", x, dequantised(np.uint8, 0, 255, 8, has_zeros=True))
        g.output("MatMul", x, dequantised(ml_dtypes.int4, -8, 7, 0, has_zeros=False))
        g.output("MatMul", x, dequantised(ml_dtypes.uint4, 0, 15, 16, has_zeros=True))
    return checked(g)


def two_layers() -> Graph:
    """bfloat16 and float16 hold its numbers exactly, so those precisions need no wider tolerance."""
    g = Graph()

    def short(*shape: int) -> Array:
        return g.codes(np.float32, -127, 127, *shape) / np.float32(128)

    g.output("Relu", g("Gemm", g.fed("rows", short(3, 35)), short(35, 18), g.noise(18)))
    g.output("Conv", g.fed("image", short(1, 9, 3, 3)), short(17, 9, 2, 2), g.noise(17), pads=[1, 0, 0, 0])
    return g


def fp16() -> Files:
    g = two_layers()
    table = g.noise(512, 8).astype(np.float16).astype(np.float32)
    g.output("Gather", table, g.fed("words", np.array([0, 77, 511])))
    return checked(g, precision="fp16")


def bf16() -> Files:
    return checked(two_layers(), precision="bf16")


def int8() -> Files:
    return checked(two_layers(), precision="int8", tolerance=0.02)


MAKERS = [convolutions, doubles, large_images, integers, blocks, fp16, bf16, int8]
