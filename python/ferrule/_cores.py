"""How many cores this process may use."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _quotas(root: Path) -> Iterator[float]:
    """In cores, from the process's control group and those above it, in either version's files."""
    groups = root / "sys/fs/cgroup"
    limits = [_words(groups / "cpu/cpu.cfs_quota_us") + _words(groups / "cpu/cpu.cfs_period_us")]
    lines = _words(root / "proc/self/cgroup")
    own = Path(next((line.removeprefix("0::/") for line in lines if line.startswith("0::/")), ""))
    limits += [_words(groups / folder / "cpu.max") for folder in (own, *own.parents)]
    for limit in limits:
        if len(limit) == 2 and all(word.isdecimal() and int(word) > 0 for word in limit):
            yield int(limit[0]) / int(limit[1])


def usable_cores(root: Path = Path("/")) -> int:
    """A container often sees all of its host's cores, and is stalled if it uses more than its quota."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min([visible, *_quotas(root)]))
