import pytest

pytest.register_assert_rewrite("shipping", "support")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty folder, which is the current one during the test."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
