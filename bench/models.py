"""Times real models in Ferrule and in ONNX Runtime side by side, and checks their results in the same run."""

import argparse
import statistics
import sys
from typing import Any

import numpy as np

import ferrule
from real_models import FOLDER_MODELS, Case, UnavailableError, folder_case, minilm_case

MINILM_ROW = "minilm_1x128"
ROW = "{:<18}{:>14}{:>16}{:>9}{:>16}{:>10}  {}"


def measure(name: str, case: Case, threads: int, seconds: float) -> tuple[float, bool]:
    """Prints the model's row. Returns Ferrule's speed over the peer's, and whether it is right."""
    common: dict[str, Any] = {
        "inputs": case.inputs(np.random.default_rng(0)),
        "state": case.state,
        "threads": threads,
    }
    report = ferrule.check(case.path, tolerance=case.tolerance, **common)
    timing = ferrule.bench(case.path, against="onnxruntime", seconds=seconds, calls=1, **common)
    if timing["skipped"]:
        raise ferrule.Error(timing["skipped"]["onnxruntime"])
    ours, theirs = timing["engines"]["ferrule"], timing["engines"]["onnxruntime"]
    times = [f"{engine['median_us']:,.1f} us" for engine in (ours, theirs)]
    speed = [f"{theirs['speedup']:.2f}x", "{:.2f} to {:.2f}".format(*theirs["speedup_spread"])]
    print(ROW.format(name, *times, *speed, f"{report.error:.1e}", "ok" if report else "WRONG"), flush=True)
    return theirs["speedup"], report.ok


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="time only the models whose names hold one of these")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each engine and model")
    arguments = parser.parse_args()
    known = [*FOLDER_MODELS, MINILM_ROW]
    names = [name for name in known if any(part in name for part in arguments.names or [""])]
    if not names:
        parser.error(f"no model matches; there are: {', '.join(known)}")

    print(f"Medians from Python on {arguments.threads} thread(s); spread: 10th to 90th percentile of rounds.")
    print(ROW.format("model", "Ferrule", "ONNX Runtime", "speed", "spread", "error", "").rstrip())
    speeds, all_right = [], True
    for name in names:
        try:
            case = minilm_case() if name == MINILM_ROW else folder_case(name)
            speed, is_right = measure(name, case, arguments.threads, arguments.seconds)
        except UnavailableError as reason:
            print(f"{name:<18}skipped: {reason}")
        except ferrule.Error as error:
            print(f"{name:<18}FAILED: {error}")
            all_right = False
        else:
            speeds.append(speed)
            all_right &= is_right
    if speeds:
        mean = statistics.geometric_mean(speeds)
        print(f"geometric mean of {len(speeds)}: {mean:.2f}x, slowest: {min(speeds):.2f}x")
    return 0 if speeds and all_right else 1


if __name__ == "__main__":
    sys.exit(main())
