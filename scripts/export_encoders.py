"""Exports text encoders to ONNX with a dynamic batch and length: `export_encoders.py FOLDER [NAME]...`.

A name is MODEL-EXPORTER, such as roberta-script-sdpa, and its file is FOLDER/NAME.onnx. With no name, each
tiny model goes through each exporter that takes it. Tiny models have random weights; those named real-* are
pretrained. It needs torch, transformers, onnx and onnxscript.
"""

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import torch
import transformers

TOKENS = {"vocab_size": 100, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
BERT = TOKENS | {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
}
RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_biased_input": False}

TINY: dict[str, tuple[str, dict[str, Any]]] = {
    "roberta": ("RobertaModel", BERT | {"pad_token_id": 1}),
    "mpnet": ("MPNetModel", BERT | {"pad_token_id": 1}),
    "distilbert_classifier": (
        "DistilBertForSequenceClassification",
        TOKENS | {"dim": 64, "hidden_dim": 128, "n_layers": 2, "n_heads": 4, "max_position_embeddings": 64},
    ),
    "bert_classifier": ("BertForSequenceClassification", BERT),
    "masked_mean": ("BertModel", BERT),
    "unmasked_mean": ("BertModel", BERT),
    "fnet": ("FNetModel", BERT),
    "deberta": ("DebertaV2Model", BERT | RELATIVE | {"position_buckets": 16, "conv_kernel_size": 3}),
    "modernbert": ("ModernBertModel", BERT | {"local_attention": 8, "cls_token_id": 2, "sep_token_id": 3}),
    "t5": (
        "T5EncoderModel",
        TOKENS | {"d_model": 64, "d_ff": 128, "d_kv": 16, "num_layers": 2, "num_heads": 4},
    ),
    "gpt2_classifier": (
        "GPT2ForSequenceClassification",
        TOKENS | {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 64, "use_cache": False},
    ),
}
"""The class in transformers, and its configuration."""

PRETRAINED = {
    "real-roberta": ("RobertaModel", "FacebookAI/roberta-base"),
    "real-mpnet": ("MPNetModel", "sentence-transformers/all-mpnet-base-v2"),
    "real-distilbert_classifier": (
        "DistilBertForSequenceClassification",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ),
}


class Exporter(NamedTuple):
    is_dynamo: bool
    attention: str | None
    opset: int | None


EXPORTERS = {
    "script-eager": Exporter(False, "eager", 14),
    "script-sdpa": Exporter(False, "sdpa", 17),
    "dynamo": Exporter(True, None, None),
    "dynamo-23": Exporter(True, None, 23),
}

REFUSED = {
    "mpnet": ["script-sdpa"],
    "deberta": ["script-sdpa"],
    "fnet": ["script-eager", "script-sdpa"],
    "t5": ["dynamo", "dynamo-23"],
}
"""The model lacks that attention, or torch fails to export it."""


def load(name: str, attention: str | None) -> Any:
    torch.manual_seed(0)
    if name in PRETRAINED:
        kind, repository = PRETRAINED[name]
        return getattr(transformers, kind).from_pretrained(repository, attn_implementation=attention)
    kind, settings = TINY[name]
    model_class = getattr(transformers, kind)
    model = model_class(model_class.config_class(**settings, attn_implementation=attention))
    # The usual first weights are so small that a wrong position or mask would pass a comparison.
    for weights in model.parameters():
        weights.data += 0.15 * torch.randn_like(weights)
    return model


class Encoder(torch.nn.Module):
    """A model, with plain tensors in and out."""

    def __init__(self, name: str, attention: str | None) -> None:
        super().__init__()
        self.name = name
        self.model = load(name, attention)
        self.inputs = ["input_ids", "attention_mask"]
        if self.model.config.model_type == "bert":
            self.inputs.append("token_type_ids")

    def results(self, *tensors: torch.Tensor) -> dict[str, torch.Tensor]:
        inputs = dict(zip(self.inputs, tensors, strict=True))
        mask = inputs["attention_mask"].unsqueeze(-1).float()
        if self.name == "fnet":
            # It takes no mask, so its Fourier transforms mix the padding into every position.
            del inputs["attention_mask"]
        results = dict(self.model(**inputs))
        if self.name == "unmasked_mean":
            return {"pooled": results["last_hidden_state"].mean(1)}
        if self.name in ("masked_mean", "fnet"):
            return {"pooled": (results["last_hidden_state"] * mask).sum(1) / mask.sum(1).clamp(min=1e-9)}
        return results

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.results(*tensors).values())


def export(name: str, exporter: Exporter, path: Path) -> None:
    encoder = Encoder(name, exporter.attention).eval()
    # The example has padding, since a tracer would otherwise record the path that skips the mask.
    mask = (torch.arange(7) < torch.tensor([[7], [4], [5]])).long()
    example = (torch.randint(4, 100, mask.shape), mask, torch.zeros_like(mask))[: len(encoder.inputs)]
    results = encoder.results(*example)
    axes = {0: "batch", 1: "length"}
    if exporter.is_dynamo:
        dynamic: dict[str, Any] = {"dynamic_shapes": ((axes,) * len(example),)}
    else:
        output_axes = {key: axes if value.ndim == 3 else {0: "batch"} for key, value in results.items()}
        dynamic = {"dynamic_axes": dict.fromkeys(encoder.inputs, axes) | output_axes}
    torch.onnx.export(
        encoder,
        example,
        path,
        input_names=encoder.inputs,
        output_names=list(results),
        opset_version=exporter.opset,
        dynamo=exporter.is_dynamo,
        external_data=False,
        verbose=False,
        **dynamic,
    )


def main() -> int:
    jobs = {
        f"{model}-{label}": (model, exporter)
        for label, exporter in EXPORTERS.items()
        for model in [*TINY, *PRETRAINED]
        if label not in REFUSED.get(model.removeprefix("real-"), [])
    }
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(jobs):
        print(__doc__, "The names are:", *jobs, sep="\n", file=sys.stderr)
        return 2
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or [name for name, (model, _) in jobs.items() if model in TINY]:
        export(*jobs[name], folder / f"{name}.onnx")
    return 0


if __name__ == "__main__":
    sys.exit(main())
