"""Exports distilgpt2 with its key-value cache to ONNX: `export_distilgpt2.py OUT.onnx`.

It needs torch, transformers and onnx.
"""

import os
import sys

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import torch
from transformers import AutoModelForCausalLM, DynamicCache


class Step(torch.nn.Module):
    """The model, with its cache as plain tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(
            "distilbert/distilgpt2", attn_implementation="eager"
        )

    def forward(self, input_ids: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor) -> list[torch.Tensor]:
        cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        result = self.model(input_ids=input_ids, attention_mask=mask, past_key_values=cache, use_cache=True)
        return [result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


def main() -> None:
    step = Step().eval()
    config = step.model.config
    parts = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    past = [torch.zeros(2, config.n_head, 4, config.n_embd // config.n_head) for _ in parts]
    axes = {"input_ids": {0: "batch", 1: "length"}, "attention_mask": {0: "batch", 1: "total"}}
    torch.onnx.export(
        step,
        (torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 7, dtype=torch.int64), *past),
        sys.argv[1],
        input_names=[*axes, *(f"past.{part}" for part in parts)],
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamic_axes=axes | {f"past.{part}": {0: "batch", 2: "past"} for part in parts},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
