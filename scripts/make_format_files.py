"""Adds to tests/format1 the files that it lacks. It never changes one, since each stands for a release.

To keep a new kernel or layout, add a maker with a new name under format_files/, and run this.
"""

from __future__ import annotations

import hashlib
from pathlib import Path

from format_files import delegates, kernels, plans, weights

FOLDER = Path(__file__).resolve().parents[1] / "tests" / "format1"


def main() -> None:
    for make in *kernels.MAKERS, *weights.MAKERS, *plans.MAKERS, *delegates.MAKERS:
        if any(FOLDER.glob(f"{make.__name__}.*")):
            continue
        for suffix, contents in make().items():
            name = make.__name__ + suffix
            with (FOLDER / name).open("xb") as file, (FOLDER / "SHA256SUMS").open("a") as sums:
                file.write(contents)
                sums.write(f"{hashlib.sha256(contents).hexdigest()}  {name}\n")
            print(f"added {name}, of {len(contents):,} bytes")


if __name__ == "__main__":
    main()
