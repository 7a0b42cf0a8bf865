"""A small model cannot make the importer spell out something huge."""

import pytest

import ferrule
from support import parse_model


def test_axes_that_are_a_huge_broadcast() -> None:
    model = parse_model("""
        g (float[2] x) => (float[1] y) {
            count = Constant<value_ints = [1099511627776]>()
            axes = ConstantOfShape<value = int64[1] {0}>(count)
            y = ReduceSum(x, axes)
        }""")
    with pytest.raises(ferrule.Error, match="too many sizes"):
        ferrule.compile(model)


def test_maps_within_maps() -> None:
    body = " ".join(f"v{i + 1} = Identity(v{i})" for i in range(999)) + " r0 = Identity(v999)"
    for level in range(6):
        element = "v0" if level == 0 else f"e{level}"
        body = f"""
            m{level} = SequenceMap(s) <body = g{level} (float[1] {element}) => (float[1] r{level}) {{
                {body}
            }}>
            r{level + 1} = SequenceAt(m{level}, zero)"""
    model = parse_model(f"""
        g (float[64] x) => (float[1] r6) {{
            zero = Constant<value_int = 0>()
            s = SplitToSequence(x)
            {body}
        }}""")
    with pytest.raises(ferrule.Error, match="loops expand to too many nodes"):
        ferrule.compile(model)
