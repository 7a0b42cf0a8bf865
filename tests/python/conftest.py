import importlib
import os

import pytest

pytest.register_assert_rewrite("support")
# It turns off telemetry, which must happen before any test module imports onnxruntime.
importlib.import_module("support")

# A test may change folder before it starts the command, which then needs to find the same package.
if os.environ.get("PYTHONPATH"):
    os.environ["PYTHONPATH"] = os.pathsep.join(
        map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep))
    )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty folder, which is the current one during the test."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
