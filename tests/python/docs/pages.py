"""The manual's pages and their fenced blocks, and which test answers for each."""

import re
import textwrap
from dataclasses import dataclass

from support import ROOT

PAGES = {path.stem: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}

NEED_TORCH = ["coreml", "edge", "executorch", "export", "from-executorch", "pytorch"]
"""tests/torch/test_torch_pages.py runs these."""

# These blocks are not run here as they stand. Each row has a page, a pattern for the block's start, and what
# is done instead.
NOT_RUN_HERE = [
    ("install", "", "`make test-installs` and `make test-ports` run them."),
    ("README", "make ", "They run these very tests, so `make test-fresh` runs them. The targets must exist."),
    ("operators", "make wheel", "`make test` builds the wheel, and test_operators_page.py runs the script."),
    ("microcontrollers", "ferrule compile", "Only configured here. `make test-ports` builds it too."),
    ("microcontrollers", "cmake --preset", "Likewise."),
    ("serving", "apiVersion", "It needs a cluster. Its server's arguments and its probe run on loopback."),
]

FENCE = re.compile(r"^( *)(`{3,}|~{3,})([^\n]*)\n(.*?)^ *\2 *$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}.md:{self.line}"

    @property
    def is_run_here(self):
        return not any(page == self.page and self.text.startswith(start) for page, start, _ in NOT_RUN_HERE)

    @property
    def is_native(self):
        return self.language in ("c", "cpp")


def page_text(page):
    return PAGES[page].read_text(encoding="utf-8")


def prose_of(page):
    return FENCE.sub("", page_text(page))


def blocks_of(page):
    text = page_text(page)
    return [
        Block(page, text.count("\n", 0, found.start()) + 1, found[3].strip(), textwrap.dedent(found[4]))
        for found in FENCE.finditer(text)
    ]


def every_block():
    return [block for page in PAGES for block in blocks_of(page)]
