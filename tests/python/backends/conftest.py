import pytest
from vulkan_support import VALIDATION, VALIDATION_ERROR

import ferrule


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
