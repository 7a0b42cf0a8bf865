"""Writes docs/operators.md from the importers' tables, as the installed package has them."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from ferrule import _native

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"

INTRODUCTION = """\
# Operators

These are the operators that Ferrule reads from [ONNX](#onnx) and from [PyTorch](#pytorch). A model that needs
any other is refused when it is compiled, with a list of all that it lacks.

This page is generated from the importers' tables, `src/import/onnx/operators.h` and
`src/import/aten/operators.h`. To bring it up to date:

```sh
make wheel && .venv/bin/python scripts/operators_page.py
```
"""

ONNX = """\
## ONNX

Ferrule reads the default domain from opset {oldest} to {newest}, each version with its own meaning. A newer
opset is read as opset {newest}, with a warning. The number after an operator is the first opset that has it
in a form that Ferrule follows.

Strings, maps, `ai.onnx.ml` and the training operators are not supported.
"""

PYTORCH = """\
## PyTorch

One table serves exported programs, `.pt2` files, `.pte` files and `ProgramBuilder`. Overloads stand in
brackets, unless an operator has only its default one. The forms that work in place, such as `add_`, and the
copies of views, such as `view_copy`, come with their operators.

Types are promoted as in torch. Where torch leaves a result open, Ferrule's may differ from it:

- Random operators follow torch's distributions, but do not give its numbers. A `generator` has no effect.
- `sort`, `topk`, `kthvalue` and `median` keep equal elements in their order.
- `empty` and its like give zeros.
"""


def table(heading: str, families: dict[str, list[str]]) -> list[str]:
    rows = [f"| {family} | {', '.join(names)} |" for family, names in families.items()]
    count = sum(map(len, families.values()))
    total = f"{count} operators." if count > 1 else "One operator."
    return [f"### {heading}", "", total, "", "| Family | Operators |", "|---|---|", *rows, ""]


def onnx_lines() -> list[str]:
    domains: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for domain, family, name, since in sorted(_native.onnx_operators()):
        domains[domain][family].append(f"`{name}` {since}")
    oldest, newest = _native.onnx_opsets
    lines = [ONNX.format(oldest=oldest, newest=newest)]
    for domain, families in domains.items():
        lines += table(domain or "The default domain", families)
    return lines


def pytorch_lines() -> list[str]:
    overloads: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for family, schema in _native.aten_operators():
        namespace, _, target = schema.partition("(")[0].partition("::")
        name, _, overload = target.partition(".")
        heading, prefix = ("aten", "") if namespace == "aten" else ("Other namespaces", f"{namespace}::")
        overloads[heading, family, prefix + name].append(overload or "default")
    headings: dict[str, dict[str, list[str]]] = {"aten": {}, "Other namespaces": {}}
    for (heading, family, name), found in sorted(overloads.items()):
        suffix = "" if found == ["default"] else f" ({', '.join(sorted(found, key=str.lower))})"
        headings[heading].setdefault(family, []).append(f"`{name}`{suffix}")
    return [PYTORCH, *(line for heading, families in headings.items() for line in table(heading, families))]


def page_text() -> str:
    return "\n".join([INTRODUCTION, *onnx_lines(), *pytorch_lines()])


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
