"""Every relative link in the manual leads to a file, and to a heading if it names one."""

import re

import pytest

from docs.pages import PAGES, prose_of


def links_of(page):
    """Pairs of a file and an anchor."""
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        path, _, anchor = target.partition("#")
        yield (PAGES[page].parent / path).resolve() if path else PAGES[page], anchor


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path.stem))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES.values()) - {path for path, _ in links_of("README")} == {PAGES["README"]}
