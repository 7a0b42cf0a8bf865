"""Times a streamed model beside ONNX Runtime recomputing its window, and checks the results."""

import argparse
import sys

import numpy as np

import ferrule
from real_models import UnavailableError, folder_case

ROW = "{:<14}{:>7}{:>14}{:>16}{:>10}{:>20}{:>10}  {}"


def measure(name: str, block: int, seconds: float) -> bool:
    """Prints a row, and returns whether the results agree."""
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (1, 1, block)).astype(np.float32)
    timing = ferrule.bench(
        folder_case(name).path,
        stream={"input": 2},
        dims={"block": (0, block)},
        inputs=[noise],
        against="onnxruntime",
        seconds=seconds,
        calls=1,
    )
    if timing["skipped"]:
        raise ferrule.Error(timing["skipped"]["onnxruntime"])
    ours, theirs = timing["engines"]["ferrule"], timing["engines"]["onnxruntime"]
    times = [f"{engine['median_us']:,.1f} us" for engine in (ours, theirs)]
    speed = [f"{theirs['speedup']:.1f}x", "{:.1f} to {:.1f}".format(*theirs["speedup_spread"])]
    error = "not alike" if theirs["error"] is None else f"{theirs['error']:.1e}"
    print(ROW.format(name, block, *times, *speed, error, "ok" if theirs["agrees"] else "WRONG"), flush=True)
    return bool(theirs["agrees"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blocks", nargs="*", type=int, default=[64, 512, 2048], help="samples in a block")
    parser.add_argument("--model", choices=["nafx", "nafx_2blocks"], default="nafx")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each engine and block size")
    arguments = parser.parse_args()
    print("Medians from Python on one thread; spread: 10th to 90th percentile of rounds.")
    print(ROW.format("model", "block", "Ferrule", "ONNX Runtime", "speed", "spread", "error", "").rstrip())
    try:
        agreements = [measure(arguments.model, block, arguments.seconds) for block in arguments.blocks]
    except (UnavailableError, ferrule.Error) as error:
        print(f"FAILED: {error}")
        return 1
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
