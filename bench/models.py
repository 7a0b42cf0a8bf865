"""Times real models beside ONNX Runtime and OpenVINO, and checks their results in the same run."""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

import ferrule
from real_models import Case, UnavailableError, folder_case, folder_groups

GROUPS = ["streaming", "tiny", "small"]
PEERS = ["onnxruntime", "openvino"]
ROW = "{:<18}{:>13}{:>14}{:>14}{:>9}{:>16}{:>23}{:>9}  {}"


def limit_of(case: Case, inputs: dict[str, Any], program: Path) -> tuple[float, str]:
    """The longer of the microseconds for the arithmetic and for reading the weights once, and its name."""
    # An integer that never changes may choose a branch, and the other branches do not count.
    constants = {name: x for name, x in inputs.items() if x.size == 1 and "value" in case.ports[name]}
    constants = {name: x for name, x in constants.items() if x.dtype.kind != "f"}
    shapes = {name: x.shape for name, x in inputs.items() if name not in constants}
    summary = ferrule.compile(case.path, shapes=shapes, constants=constants, state=case.state).summary()
    flops, weight_bytes = summary["methods"][0]["flops"], summary["weight_bytes"]
    measured = subprocess.run([program, str(max(weight_bytes, 1))], capture_output=True, check=True)
    peak, bandwidth = map(float, measured.stdout.split())
    return max((1e6 * flops / peak, "arithmetic"), (1e6 * weight_bytes / bandwidth, "bandwidth"))


def measure(name: str, case: Case, arguments: argparse.Namespace) -> tuple[float, bool]:
    """Prints the model's row. Returns Ferrule's speed over the faster peer's, and whether it is right."""
    inputs = case.inputs(np.random.default_rng(0))
    common: dict[str, Any] = {"inputs": inputs, "state": case.state, "threads": arguments.threads}
    report = ferrule.check(case.path, tolerance=case.tolerance, **common)
    timing = ferrule.bench(case.path, against=PEERS, seconds=arguments.seconds, calls=1, **common)
    engines = timing["engines"]
    if not engines:
        raise ferrule.Error("; ".join(timing["skipped"].values()))
    share = ""
    if arguments.limits and arguments.threads == 1:
        limit, kind = limit_of(case, inputs, arguments.limits)
        share = f"{limit / engines['ferrule']['median_us']:.0%} of {kind}"
    fastest = min((engines[peer] for peer in PEERS if peer in engines), key=lambda peer: peer["speedup"])
    times = [f"{engines[key]['median_us']:,.1f} us" if key in engines else "-" for key in ["ferrule", *PEERS]]
    speed = [f"{fastest['speedup']:.2f}x", "{:.2f} to {:.2f}".format(*fastest["speedup_spread"])]
    print(ROW.format(name, *times, *speed, share, f"{report.error:.1e}", "ok" if report else "WRONG"))
    for peer in PEERS:
        if peer not in engines:
            print(f"  {timing['skipped'][peer][:200]}")
        elif not engines[peer]["agrees"]:
            print(f"  the results of {peer} differ by {engines[peer]['error']}")
    sys.stdout.flush()
    return fastest["speedup"], report.ok


def measure_group(group: str, names: list[str], arguments: argparse.Namespace) -> tuple[int, bool]:
    """Returns how many models were timed, and whether all were right."""
    header = ROW.format(group, "Ferrule", "ONNX Runtime", "OpenVINO", "speed", "spread", "limit", "error", "")
    print(f"\n{header.rstrip()}")
    speeds, all_right = [], True
    for name in names:
        try:
            case = folder_case(name)
            speed, is_right = measure(name, case, arguments)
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
    return len(speeds), all_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="time only these groups, and models whose names hold one")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each engine and model")
    parser.add_argument("--limits", type=Path, help="the program machine_limits, for each model's share")
    arguments = parser.parse_args()
    found = folder_groups()
    known = {group: [name for name in found if found[name] == group] for group in GROUPS}
    wanted = arguments.names or [""]
    groups = {
        group: [name for name in names if group in wanted or any(part in name for part in wanted)]
        for group, names in known.items()
    }
    if not any(groups.values()):
        names = ", ".join(name for names in known.values() for name in names)
        parser.error(f"no model matches; there are: {names}")

    print(f"Medians from Python on {arguments.threads} thread(s). Speed is over the faster peer's.")
    print("Spread is the 10th to 90th percentile of the rounds.")
    results = [measure_group(group, names, arguments) for group, names in groups.items() if names]
    return 0 if any(count for count, _ in results) and all(is_right for _, is_right in results) else 1


if __name__ == "__main__":
    sys.exit(main())
