"""Exports MobileNetV2 and MiniLM with ExecuTorch's own XNNPACK partitioner. It needs torch."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-uncased"
TOKENS = 128

# A module, and its inputs.
Example = tuple[Any, tuple[Any, ...]]


def with_live_norms(model: Any) -> Any:
    """With the norms' default statistics an image network's signal dies out, and any result would pass."""
    import torch

    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model(torch.randn(2, 3, 224, 224))
    return model.eval()


def image_model(name: str) -> Example:
    """One of torchvision's, with seeded weights."""
    import torch
    import torchvision

    torch.manual_seed(0)
    return with_live_norms(torchvision.models.get_model(name)), (torch.randn(1, 3, 224, 224),)


def encoder(repository: str) -> Example:
    """From token ids, a mask and token types to the last hidden state."""
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = transformers.AutoModel.from_pretrained(repository, add_pooling_layer=False)

        def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any) -> Any:
            return self.model(input_ids, attention_mask, token_type_ids).last_hidden_state

    torch.manual_seed(0)
    module = Encoder().eval()
    ids = torch.randint(module.model.config.vocab_size, (1, TOKENS))
    return module, (ids, torch.ones_like(ids), torch.zeros_like(ids))


EXAMPLES: dict[str, Callable[[], Example]] = {
    "mobilenet_v2": partial(image_model, "mobilenet_v2"),
    "minilm": partial(encoder, MINILM),
}


def export_with_xnnpack(example: Example, path: Path, captured: Any = None) -> None:
    import torch
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    captured = captured or torch.export.export(*example)
    lowered = to_edge_transform_and_lower(captured, partitioner=[XnnpackPartitioner()])
    path.write_bytes(lowered.to_executorch().buffer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write NAME.pte")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, example in EXAMPLES.items():
        export_with_xnnpack(example(), folder / f"{name}.pte")


if __name__ == "__main__":
    main()
