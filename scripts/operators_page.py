"""Writes docs/operators.md from the importer's table, as the installed package has it."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from ferrule import _native

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"

INTRODUCTION = """\
# ONNX operators

Ferrule reads the default domain from opset {oldest} to {newest}, each version with its own meaning. A newer
opset is read as opset {newest}, with a warning. The number after an operator is the first opset that has it
in a form that Ferrule follows.

A model that needs any other operator is refused when it is compiled, with a list of all that it lacks.
Strings, maps, `ai.onnx.ml` and the training operators are not supported.

This page is generated from the importer's table, `src/import/onnx/operators.h`. To bring it up to date:

```sh
make wheel && .venv/bin/python scripts/operators_page.py
```
"""


def page_text() -> str:
    domains: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for domain, family, name, since in sorted(_native.onnx_operators()):
        domains[domain][family].append(f"`{name}` {since}")
    oldest, newest = _native.onnx_opsets
    lines = [INTRODUCTION.format(oldest=oldest, newest=newest)]
    for domain, families in domains.items():
        lines += [f"## {domain or 'The default domain'}", ""]
        lines += [f"{sum(map(len, families.values()))} operators.", "", "| Family | Operators |", "|---|---|"]
        lines += [f"| {family} | {', '.join(names)} |" for family, names in families.items()]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
