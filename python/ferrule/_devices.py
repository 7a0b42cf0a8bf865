"""What a program can run on here."""

import json
from typing import Any

from ferrule import _native


def devices() -> dict[str, Any]:
    """The dict that `ferrule devices --json` prints.

    Its "vulkan" lists the GPUs, each with the "number" and "name" that `device=` takes. If there is none,
    "vulkan_error" says what to install.
    """
    found: dict[str, Any] = json.loads(_native.devices_json())
    return found
