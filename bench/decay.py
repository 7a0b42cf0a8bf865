"""Times the streaming models on noise, and on a signal that fades out through the denormal numbers."""

import sys
import time
from typing import Any

import numpy as np

import ferrule
from real_models import Case, folder_case, folder_models_in

ROUNDS = 15
# A float32 is denormal from 1.2e-38 down to 1.4e-45, and its square from 1.1e-19.
FADE = np.logspace(0, -46, 184)
STRETCH = 8
ROW = "{:<18}{:>12}{:>12}{:>16}{:>16}{:>22}"


def calls_of(case: Case, gains: Any) -> list[dict[str, Any]]:
    rng = np.random.default_rng(0)
    return [
        {
            name: (x.astype(np.float64) * gain).astype(x.dtype) if "range" in case.ports[name] else x
            for name, x in case.without_state(case.inputs(rng)).items()
        }
        for gain in gains
    ]


def time_calls(instance: ferrule.Instance, calls: list[dict[str, Any]]) -> list[float]:
    instance.reset()
    times = []
    for inputs in calls:
        begin = time.perf_counter()
        instance.run(inputs)
        times.append((time.perf_counter() - begin) * 1e6)
    return times


def slowdowns(noise: Any, fading: Any) -> list[str]:
    """Over the whole fade, and in its worst stretch: the denormals are too small a part to show in a mean."""
    stretches = fading.reshape(-1, STRETCH).mean(axis=1) / noise.reshape(-1, STRETCH).mean(axis=1)
    return [f"{fading.mean() / noise.mean():.2f}", f"{stretches.max():.2f}"]


def measure(name: str) -> None:
    case = folder_case(name)
    program = ferrule.compile(case.path, state=case.state)
    instances = program.instance(), program.instance(keep_denormals=True)
    signals = calls_of(case, np.ones_like(FADE)), calls_of(case, FADE)
    rounds = [[[time_calls(each, calls) for calls in signals] for each in instances] for _ in range(ROUNDS)]
    flushed, kept = np.median(rounds, axis=0)
    times = [f"{each.mean():.1f} us" for each in flushed]
    print(ROW.format(name, *times, *slowdowns(*flushed), slowdowns(*kept)[1]), flush=True)


def main() -> int:
    print(ROW.format("model", "noise", "fading", "fading / noise", "worst stretch", "with denormals kept"))
    names = folder_models_in("streaming")
    for name in names:
        measure(name)
    if not names:
        print("skipped: FERRULE_MODELS names no folder with streaming models")
    return 0


if __name__ == "__main__":
    sys.exit(main())
