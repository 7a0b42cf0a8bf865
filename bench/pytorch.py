"""Times PyTorch models beside eager mode and ExecuTorch with XNNPACK, and from .pt2 beside from ONNX."""

import argparse
import logging
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import ferrule
from executorch_exports import EXAMPLES, Example, image_model
from turns import Turns

PEERS = ["torch", "executorch"]
ROW = "{:<18}{:>11}{:>11}{:>12}{:>10}{:>12}{:>14}{:>9}  {}"


def vit_small() -> Example:
    sizes = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}
    model = transformers.ViTModel(transformers.ViTConfig(**sizes), add_pooling_layer=False)
    return model.eval(), (torch.randn(1, 3, 224, 224),)


def whisper_encoder() -> Example:
    """The configuration's defaults are whisper-tiny's."""
    return transformers.WhisperModel(transformers.WhisperConfig()).encoder.eval(), (torch.randn(1, 80, 3000),)


def lstm() -> Example:
    return torch.nn.LSTM(64, 128, num_layers=2).eval(), (torch.randn(50, 1, 64),)


MODELS: dict[str, Callable[[], Example]] = {
    "resnet18": partial(image_model, "resnet18"),
    "mobilenet_v2": EXAMPLES["mobilenet_v2"],
    "mobilenet_v3": partial(image_model, "mobilenet_v3_large"),
    "vit_small": vit_small,
    "minilm": EXAMPLES["minilm"],
    "whisper_encoder": whisper_encoder,
    "lstm": lstm,
}


def pt2_over_onnx(example: Example, seconds: float) -> float:
    """The time of a call from one file over that from the other."""
    module, inputs = example
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "model.pt2"), Path(folder, "model.onnx")
        torch.export.save(torch.export.export(module, inputs), files[0])
        torch.onnx.export(module, inputs, files[1], verbose=False)
        instances = {file.suffix: ferrule.compile(file).instance() for file in files}
    arrays = [each.numpy() for each in inputs]
    calls = {suffix: partial(instance.run, arrays) for suffix, instance in instances.items()}
    return Turns(calls, seconds).ratio(".pt2", ".onnx")


def measure(name: str, seconds: float) -> tuple[list[float], bool]:
    """Prints the model's row. Returns Ferrule's speed over each peer's, and whether the results agree."""
    torch.manual_seed(0)
    module, inputs = example = MODELS[name]()
    report = ferrule.bench(
        module, example_inputs=inputs, inputs=inputs, against=PEERS, seconds=seconds, calls=1
    )
    if report["skipped"]:
        raise ferrule.Error("; ".join(report["skipped"].values()))
    engines: dict[str, Any] = report["engines"]
    times = [f"{engines[key]['median_us'] / 1000:.2f} ms" for key in ["ferrule", *PEERS]]
    speeds = [engines[peer]["speedup"] for peer in PEERS]
    is_right = all(engines[peer]["agrees"] for peer in PEERS)
    ratios = [*(f"{speed:.2f}x" for speed in speeds), f"{pt2_over_onnx(example, seconds):.3f}"]
    verdict = "ok" if is_right else "WRONG"
    print(ROW.format(name, *times, *ratios, f"{engines['torch']['error']:.1e}", verdict), flush=True)
    return speeds, is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"time only these of: {', '.join(MODELS)}")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each engine and model")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - MODELS.keys():
        parser.error(f"there is no model {min(unknown)}")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    print("Medians from Python on one thread.")
    titles = ["", "Ferrule", "eager", "ExecuTorch", "/ eager", "/ ExecuTorch", ".pt2 / ONNX", "error", ""]
    print(ROW.format(*titles).rstrip())
    results = [measure(name, arguments.seconds) for name in arguments.names or MODELS]
    means = [statistics.geometric_mean(each) for each in zip(*(speeds for speeds, _ in results), strict=True)]
    print(f"geometric means: {means[0]:.2f}x eager, {means[1]:.2f}x ExecuTorch")
    return 0 if all(is_right for _, is_right in results) else 1


if __name__ == "__main__":
    sys.exit(main())
