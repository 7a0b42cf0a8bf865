"""Graphs that each show a kind of fault which users of other engines have reported."""

from pathlib import Path

import onnx
import pytest
from graphs import CORNERS, assert_agrees


@pytest.mark.parametrize("path", CORNERS, ids=lambda path: path.stem)
def test_corner(path: Path) -> None:
    assert_agrees(onnx.parser.parse_model(path.read_text()))
