"""Models of one node, written as tersely as a table's row."""

from __future__ import annotations

import re

import onnx

import support


def one_node(op: str, inputs: str, outputs: str = "y", opset: int = 23) -> onnx.ModelProto:
    """`op` has its domain and attributes. `inputs` are declarations, with `_` for one that is left out."""
    declared = re.findall(r"\w+(?:\[[^]]*\])? \w+|_", inputs)
    arguments = ", ".join('""' if each == "_" else each.split()[-1] for each in declared)
    results = [name.strip() for name in outputs.split(",")]
    bound = ", ".join('""' if name == "_" else name for name in results)
    return support.parse_model(
        f"""<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>
        test ({", ".join(each for each in declared if each != "_")})
            => ({", ".join(name for name in results if name != "_")}) {{ {bound} = {op}({arguments}) }}"""
    )
