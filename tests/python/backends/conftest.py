import pytest
from vulkan_support import VALIDATION, VALIDATION_ERROR
from workers import worker

import ferrule

BACKENDS = ["xnnpack", "vulkan", "remote"]


def pytest_collection_finish():
    """Vulkan reads its settings once, so it is started under the validation layers before any test can."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in VALIDATION.items():
            patch.setenv(name, value)
        ferrule.devices()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A test also fails if the validation layers have found fault with it."""
    report = yield
    if report.passed and VALIDATION_ERROR in report.capstdout:
        report.outcome, report.longrepr = "failed", report.capstdout
    return report


@pytest.fixture(scope="module")
def shared_worker():
    with worker() as running:
        yield running


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    """Each backend's name, and for `remote` a worker that the environment names."""
    if request.param == "remote":
        monkeypatch.setenv("FERRULE_REMOTE", request.getfixturevalue("shared_worker").address)
    return request.param
