"""An export with an open batch and length is batched and packed as it is."""

import pytest
import torch
import transformers

import ferrule
from ferrule.runners import PackRunner
from operator_harness import assert_same, integers, to_numpy

SMALL = {
    "vocab_size": 50,
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 128,
    "max_position_embeddings": 64,
}


def tokens(batch, length):
    ids = integers(batch, length, low=2, high=50)
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


@pytest.mark.parametrize(
    ("family", "attention", "is_decomposed"),
    [("bert", "sdpa", False), ("bert", "sdpa", True), ("bert", "eager", False), ("roberta", "sdpa", False)],
)
def test_an_encoder_is_batched_and_packed(family, attention, is_decomposed):
    config = transformers.AutoConfig.for_model(family, **SMALL, return_dict=False)
    model = transformers.AutoModel.from_config(config, attn_implementation=attention).eval()
    axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=60)}
    exported = torch.export.export(model, (), tokens(2, 7), dynamic_shapes=dict.fromkeys(tokens(2, 7), axes))
    program = ferrule.compile(exported.run_decompositions() if is_decomposed else exported)

    findings = program.summary()["methods"][0]["batching"]
    assert (findings["why_not_batched"], findings["why_not_packed"]) == (None, None)
    assert findings["why_padding_matters"] is None

    requests = [tokens(1, 5), tokens(2, 9), tokens(1, 1)]
    with PackRunner(program) as runner:
        futures = [runner.submit({name: to_numpy(x) for name, x in feeds.items()}) for feeds in requests]
        for future, feeds in zip(futures, requests, strict=True):
            for got, expected in zip(future.result().values(), model(**feeds), strict=True):
                assert_same(got, expected)
