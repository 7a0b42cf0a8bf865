"""Makes the files of the large set, once each. It needs torch, and ONNX Runtime for the quantised ones."""

import logging
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from executorch_exports import BERT, MINILM, Example, encoder, export_with_xnnpack, image_model

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "build" / "large_set"
IMAGE_MODELS = ["resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0"]
ENCODERS = {"minilm": MINILM, "bert": BERT}
EXAMPLES: dict[str, Callable[[], Example]] = {
    **{name: partial(image_model, name) for name in IMAGE_MODELS},
    **{name: partial(encoder, repository) for name, repository in ENCODERS.items()},
}
TOKEN_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


@contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _made(name: str, make: Callable[[Path], object]) -> Path:
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial_file = path.with_stem(f"{path.stem}.partial")
        with _quietly():
            make(partial_file)
        partial_file.rename(path)
    return path


def inputs_of(name: str, batch: int = 1, extent: int | None = None) -> dict[str, NDArray[Any]]:
    """`extent` is an image's side, or a number of tokens."""
    rng = np.random.default_rng(0)
    if name in IMAGE_MODELS:
        return {"image": rng.standard_normal((batch, 3, extent or 224, extent or 224), np.float32)}
    ids = rng.integers(1000, 30000, (batch, extent or 128))
    return dict(zip(TOKEN_INPUTS, (ids, np.ones_like(ids), np.zeros_like(ids)), strict=True))


def onnx_file(name: str, *, has_open_sizes: bool = False) -> Path:
    def make(path: Path) -> None:
        import torch

        names = list(inputs_of(name))
        open_axes = {0: "batch", 1: "tokens"} if name in ENCODERS else {0: "batch", 2: "height", 3: "width"}
        torch.onnx.export(
            *EXAMPLES[name](),
            path,
            input_names=names,
            output_names=["y"],
            dynamic_axes=dict.fromkeys(names, open_axes) if has_open_sizes else None,
            opset_version=17,
            dynamo=False,
        )

    return _made(f"{name}{'_open' * has_open_sizes}.onnx", make)


def pte_file(name: str) -> Path:
    return _made(f"{name}.pte", lambda path: export_with_xnnpack(EXAMPLES[name](), path))


def int8_onnx_file(name: str, *, is_dynamic: bool) -> Path:
    """By ONNX Runtime's tools: with activations quantised in each call, or else by calibration."""

    def make(path: Path) -> None:
        from onnxruntime import quantization

        common = {"op_types_to_quantize": ["MatMul"] if name in ENCODERS else None, "per_channel": True}
        if is_dynamic:
            quantization.quantize_dynamic(onnx_file(name), path, **common)
            return
        samples = iter([inputs_of(name)])
        reader = SimpleNamespace(get_next=lambda: next(samples, None))
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(onnx_file(name), path, reader, activation_type=unsigned, **common)

    return _made(f"{name}_{'dynamic' if is_dynamic else 'int8'}.onnx", make)


def int8_pte_file(name: str) -> Path:
    """By ExecuTorch's tools: an encoder is quantised dynamically, and an image model by calibration."""

    def make(path: Path) -> None:
        import torch
        from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
        from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

        module, inputs = EXAMPLES[name]()
        settings = xnnpack_quantizer.get_symmetric_quantization_config(
            is_per_channel=True, is_dynamic=name in ENCODERS
        )
        quantiser = xnnpack_quantizer.XNNPACKQuantizer()
        if name in ENCODERS:
            quantiser.set_operator_type(torch.ops.aten.linear.default, settings)
            # That step would turn the integers that make positions into floats.
            quantiser.transform_for_annotation = lambda model: model
        else:
            quantiser.set_global(settings)
        observed = prepare_pt2e(torch.export.export(module, inputs).module(), quantiser)
        observed(*inputs)
        export_with_xnnpack((convert_pt2e(observed), inputs), path)

    return _made(f"{name}_int8.pte", make)


def decoder_file() -> Path:
    script = ROOT / "scripts" / "export_distilgpt2.py"
    return _made(
        "distilgpt2.onnx",
        lambda path: subprocess.run([sys.executable, script, path], check=True, capture_output=True),
    )
