"""How soon BERT-base can be called, what a second process adds, and how tight the large set's arenas are."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import ferrule
from large_models import EXAMPLES, onnx_file

ROUNDS = 5
# Each runs in a new process, prints the seconds to be ready and to have an answer, and waits.
CHILD = """
import sys, time
import numpy as np
{imports}
ids = np.full((1, 128), 1000)
inputs = dict(input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)
start = time.perf_counter()
engine = {opening}
ready = time.perf_counter()
engine.run({arguments}inputs)
print(ready - start, time.perf_counter() - start, flush=True)
sys.stdin.read()
"""
FERRULE = CHILD.format(imports="import ferrule", opening="ferrule.load(sys.argv[1]).instance()", arguments="")
ONNX_RUNTIME = CHILD.format(
    imports="import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'\n"
    "import onnxruntime as ort; options = ort.SessionOptions(); options.intra_op_num_threads = 1",
    opening="ort.InferenceSession(sys.argv[1], options)",
    arguments="None, ",
)


def start(script: str, path: Path) -> tuple[subprocess.Popen[str], list[float]]:
    command = [sys.executable, "-c", script, str(path)]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert child.stdout is not None
    return child, [float(word) for word in child.stdout.readline().split()]


def seconds(script: str, path: Path) -> list[float]:
    child, times = start(script, path)
    child.communicate()
    return times


def megabytes_of_processes(script: str, path: Path, count: int) -> float:
    """Their proportional set sizes, in which a shared page counts once."""
    children = [start(script, path)[0] for _ in range(count)]
    rollups = [Path(f"/proc/{child.pid}/smaps_rollup").read_text().split() for child in children]
    for child in children:
        child.communicate()
    return sum(int(words[words.index("Pss:") + 1]) for words in rollups) * 1024 / 1e6


def measure_loading(program: Path) -> None:
    engines = {"Ferrule": (FERRULE, program), "ONNX Runtime": (ONNX_RUNTIME, onnx_file("bert"))}
    # The first round warms the page cache.
    rounds = [{name: seconds(*engine) for name, engine in engines.items()} for _ in range(1 + ROUNDS)][1:]
    print(f"{'BERT-base':<14}{'ready':>12}{'first answer':>14}{'1 process':>12}{'2 processes':>13}")
    for name, engine in engines.items():
        ready, answered = (1000 * statistics.median(each[name][i] for each in rounds) for i in (0, 1))
        one, two = (megabytes_of_processes(*engine, count) for count in (1, 2))
        print(f"{name:<14}{ready:>9.1f} ms{answered:>11.0f} ms{one:>9.0f} MB{two:>10.0f} MB")
    sooner = statistics.median(each["ONNX Runtime"][0] / each["Ferrule"][0] for each in rounds)
    print(f"ready {sooner:.0f} times sooner")


def measure_arenas() -> None:
    print(f"\n{'':<18}{'arena':>12}{'alive at once':>15}")
    for name in EXAMPLES:
        method = ferrule.compile(onnx_file(name)).summary()["methods"][0]
        arena, live = method["arena_bytes"], method["live_bytes"]
        print(f"{name:<18}{arena / 1e6:>9.2f} MB{live / 1e6:>12.2f} MB{arena / live:>8.3f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "bert.fer"
        ferrule.compile(onnx_file("bert")).save(program)
        measure_loading(program)
    measure_arenas()


if __name__ == "__main__":
    main()
