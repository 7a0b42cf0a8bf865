"""Follows a page as a person would: in order, in the current folder, with one Python namespace."""

import contextlib
import io

import numpy as np

import ferrule
from docs.pages import PAGES, blocks_of
from docs.shell import Shell


class Reader(Shell):
    def __init__(self, page):
        super().__init__()
        self.name = page
        self.names = {"__name__": "page", "ferrule": ferrule, "np": np}
        # test_native.py answers for C and C++.
        self._left = [block for block in blocks_of(page) if not block.is_native]

    def __exit__(self, kind, *details):
        super().__exit__(kind, *details)
        if kind is None:
            missed = [str(block) for block in self._left if block.language and block.is_run_here]
            assert not missed, f"no test handles {missed}"

    def take(self, language, holding=""):
        """The next such block's text, for which the caller then answers."""
        block = next(each for each in self._left if each.language == language and holding in each.text)
        self._left.remove(block)
        return block.text

    def run(self, until=None):
        """Runs the commands and the Python that are left, up to a block that holds `until`, and returns what
        they printed."""
        printed = ""
        for block in [each for each in self._left if each.language in ("sh", "python") and each.is_run_here]:
            if until is not None and until in block.text:
                return printed
            self._left.remove(block)
            printed += self.shell(block.text) if block.language == "sh" else self._python(block)
        assert until is None, f"no block holds {until!r}"
        return printed

    def _python(self, block):
        # The empty lines make a traceback point into the page.
        code = compile("\n" * block.line + self.with_own_port(block.text), PAGES[block.page], "exec")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, self.names)
        return printed.getvalue()
