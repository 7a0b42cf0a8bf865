"""Times Ferrule's .pte files beside those of ExecuTorch's exporter: making them, and running them there."""

import argparse
import functools
import logging
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

import ferrule
from executorch_exports import EXAMPLES, export_with_xnnpack
from ferrule import _executorch

ROW = "{:<14}{:>10}{:>12}{:>9}{:>11}{:>12}{:>8}{:>9}  {}"
TOLERANCE = 1e-4


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure(name: str, folder: Path, rounds: int) -> bool:
    """Prints the model's row, and returns whether both files agree with eager mode."""
    module, inputs = example = EXAMPLES[name]()
    source, ours, theirs = folder / "model.pt2", folder / "ferrule.pte", folder / "executorch.pte"
    # Both start from a captured program, so neither pays for torch.export.
    captured = torch.export.export(module, inputs)
    torch.export.save(captured, source)
    made = [
        statistics.median(seconds_for(lambda: ferrule.export(source, ours)) for _ in range(3)),
        seconds_for(lambda: export_with_xnnpack(example, theirs, captured)),
    ]

    # A program reads its bytes in place, and does not keep them alive.
    contents = [path.read_bytes() for path in (ours, theirs)]
    programs = [_executorch.runtime(1)._load_program_from_buffer(each) for each in contents]
    methods = [program.load_method("forward") for program in programs]
    with torch.no_grad():
        expected = module(*inputs)
    errors = [
        (method.call(inputs, False)[0] - expected).abs().max() / expected.abs().max() for method in methods
    ]

    calls = [functools.partial(method.call, inputs, False) for method in methods]
    times = [[seconds_for(call) for call in calls] for _ in range(rounds)]
    speed = statistics.median(other / own for own, other in times)
    medians = [f"{statistics.median(each) * 1000:.2f} ms" for each in zip(*times, strict=True)]
    is_right = bool(max(errors) < TOLERANCE)
    making = [*(f"{each:.2f} s" for each in made), f"{made[1] / made[0]:.0f}x"]
    print(
        ROW.format(
            name, *making, *medians, f"{speed:.2f}x", f"{errors[0]:.1e}", "ok" if is_right else "WRONG"
        )
    )
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200, help="calls of each file, which take turns")
    rounds = parser.parse_args().rounds
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    print("The time to export, and then the median call in ExecuTorch on one thread.")
    print(
        ROW.format(
            "", "Ferrule", "ExecuTorch", "sooner", "Ferrule's", "its own", "speed", "error", ""
        ).rstrip()
    )
    with tempfile.TemporaryDirectory() as folder:
        verdicts = [measure(name, Path(folder), rounds) for name in EXAMPLES]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
