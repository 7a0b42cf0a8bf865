import importlib

import pytest
import torch

pytest.register_assert_rewrite("operator_harness", "support")
# It turns off telemetry, which must happen before any test module imports onnxruntime.
importlib.import_module("support")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty folder, which is the current one during the test."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
