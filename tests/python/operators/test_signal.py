"""Transforms, windows and determinants, with sizes that are known only at run time."""

from __future__ import annotations

import pytest
from graphs import assert_agrees, noise, parse, specification

import ferrule

LENGTHS = [2, 3, 16, 37, 60]


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("inverse", [0, 1])
def test_dft_along_an_axis_attribute(parts: int, inverse: int) -> None:
    model = parse(f"(float[B, N, 3, {parts}] x) => (y) {{ y = DFT<inverse={inverse}>(x) }}", 17)
    assert_agrees(model, *({"B": 2, "N": length} for length in LENGTHS))


@pytest.mark.parametrize("dtype", ["float", "double", "float16"])
@pytest.mark.parametrize(
    ("parts", "options"), [(2, ""), (2, "<inverse=1>"), (1, "<onesided=1>"), (2, "<inverse=1, onesided=1>")]
)
def test_dft_with_a_length_and_an_axis(dtype: str, parts: int, options: str) -> None:
    model = parse(
        f"({dtype}[B, N, {parts}] x, int64 n, int64 axis) => (y) {{ y = DFT{options}(x, n, axis) }}"
    )
    calls = ({"B": 4, "N": 9, "n": n, "axis": axis} for n in [1, *LENGTHS] for axis in (0, -2))
    assert_agrees(model, *calls, {"B": 0, "N": 9, "n": 4, "axis": 1}, oracle=specification)


def test_a_onesided_inverse_has_an_even_length_by_default() -> None:
    model = parse("(float[3, N, 2] x) => (y) { y = DFT<inverse=1, onesided=1>(x) }")
    assert_agrees(model, *({"N": length} for length in LENGTHS), oracle=specification)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"n": 0, "axis": 0}, "cannot have the length 0"),
        ({"n": 4, "axis": -1}, "the last axis holds the parts"),
    ],
)
def test_dft_refuses(given: dict[str, int], message: str) -> None:
    model = parse("(float[2, 4, 1] x, int64 n, int64 axis) => (y) { y = DFT(x, n, axis) }")
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(model).instance().run(noise(model, **given))


@pytest.mark.parametrize("operands", ["window", "window, length", ", length"])
@pytest.mark.parametrize(("signal", "onesided"), [("B, N, 1", 0), ("B, N, 1", 1), ("B, N", 1)])
def test_stft(operands: str, signal: str, onesided: int) -> None:
    model = parse(
        f"""(float[{signal}] x, int64 hop, float[L] window, int64 length) => (y) {{
            y = STFT<onesided={onesided}>(x, hop, {operands})
        }}"""
    )
    calls = [(1, 103, 5, 20), (3, 64, 16, 16), (2, 37, 1, 37)]
    assert_agrees(
        model, *({"B": b, "N": n, "hop": hop, "L": size, "length": size} for b, n, hop, size in calls)
    )


def test_stft_of_a_complex_signal() -> None:
    model = parse(
        "(float[2, N, 2] x, float[6] w) => (y) <int64 hop = {4}> { y = STFT<onesided=0>(x, hop, w) }"
    )
    assert_agrees(model, {"N": 6}, {"N": 31}, oracle=specification)


def test_stft_refuses_a_signal_shorter_than_a_frame() -> None:
    model = parse("(float[1, N, 1] x, float[6] w) => (y) <int64 hop = {4}> { y = STFT(x, hop, w) }")
    with pytest.raises(ferrule.Error, match="a signal of 5 samples has no frames of 6"):
        ferrule.compile(model).instance().run(noise(model, N=5))


@pytest.mark.parametrize("window", ["Hann", "Hamming", "Blackman"])
@pytest.mark.parametrize("options", ["", "<periodic=0, output_datatype=11>"])
def test_windows(window: str, options: str) -> None:
    model = parse(f"(int64 size) => (y) {{ y = {window}Window{options}(size) }}")
    assert_agrees(model, *({"size": size} for size in (0, 2, 7, 400)))


def test_mel_weight_matrix() -> None:
    model = parse(
        """(int64 bins, int64 n, int64 rate, float low, float high) => (y) {
            y = MelWeightMatrix(bins, n, rate, low, high)
        }"""
    )
    calls = [(80, 400, 16000, 0, 8000), (128, 2048, 44100, 20, 16000), (1, 16, 8000, 300, 3400)]
    assert_agrees(
        model, *(dict(zip(["bins", "n", "rate", "low", "high"], call, strict=True)) for call in calls)
    )


@pytest.mark.parametrize("signature", ["float[N, N]", "float[B, 2, N, N]"])
def test_det(signature: str) -> None:
    model = parse(f"({signature} x) => (y) {{ y = Det(x) }}")
    assert_agrees(model, {"B": 3, "N": 1}, {"B": 1, "N": 7}, {"B": 0, "N": 2})
