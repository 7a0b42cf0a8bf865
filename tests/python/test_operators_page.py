import runpy

from support import ROOT


def test_the_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "operators_page.py"))
    text = script["page_text"]()
    assert "`Softmax` 1" in text
    assert "`add` (Scalar, Tensor)" in text
    assert script["PAGE"].read_text(encoding="utf-8") == text, "run scripts/operators_page.py"
