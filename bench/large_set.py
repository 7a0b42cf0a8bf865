"""Times the large set beside ONNX Runtime, OpenVINO and ExecuTorch with XNNPACK, on one thread and on two."""

import argparse
import statistics
import sys
from pathlib import Path

import ferrule
from chart import bar_chart
from large_models import EXAMPLES, inputs_of, onnx_file, pte_file

PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "export": "ExecuTorch"}
ROW = "{:<18}{:>11}{:>14}{:>11}{:>12}{:>8}{:>15}{:>9}  {}"


def measure(name: str, threads: int, seconds: float) -> tuple[float, bool]:
    """Prints the model's row. Returns Ferrule's speed over the fastest peer's, and whether all agree."""
    report = ferrule.bench(
        onnx_file(name),
        pte_file(name),
        inputs=inputs_of(name),
        against=["onnxruntime", "openvino"],
        threads=threads,
        seconds=seconds,
        calls=1,
    )
    if report["skipped"]:
        raise ferrule.Error("; ".join(report["skipped"].values()))
    engines = report["engines"]
    fastest = min((engines[peer] for peer in PEERS), key=lambda peer: peer["speedup"])
    times = [f"{engines[key]['median_us'] / 1000:.2f} ms" for key in ["ferrule", *PEERS]]
    speed = [f"{fastest['speedup']:.2f}x", "{:.2f} to {:.2f}".format(*fastest["speedup_spread"])]
    is_right = all(engines[peer]["agrees"] for peer in PEERS)
    error = f"{engines['onnxruntime']['error']:.1e}"
    print(ROW.format(name, *times, *speed, error, "ok" if is_right else "WRONG"), flush=True)
    return fastest["speedup"], is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"time only these of: {', '.join(EXAMPLES)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1.0, help="for each engine and model")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - EXAMPLES.keys():
        parser.error(f"there is no model {min(unknown)}")
    names = arguments.names or list(EXAMPLES)
    speeds, all_right = {}, True
    for threads in arguments.threads:
        title = f"{threads} thread{'s' * (threads > 1)}"
        print(f"\n{ROW.format(title, 'Ferrule', *PEERS.values(), 'speed', 'spread', 'error', '').rstrip()}")
        results = [measure(name, threads, arguments.seconds) for name in names]
        speeds[title] = [speed for speed, _ in results]
        all_right &= all(is_right for _, is_right in results)
        mean = statistics.geometric_mean(speeds[title])
        print(f"geometric mean: {mean:.2f}x, slowest: {min(speeds[title]):.2f}x")
    if arguments.chart:
        arguments.chart.write_text(bar_chart("Ferrule's speed over the fastest peer's", names, speeds))
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
