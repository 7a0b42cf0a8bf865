"""Runs the pages of the manual that need torch or ExecuTorch, as tests/python/docs runs the others."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from executorch.exir import ExecutorchBackendConfig, to_edge
from torch import nn

import ferrule
from docs.models import IDS, MODEL, VAD, encoder, reference, save
from docs.pages import NEED_TORCH, blocks_of
from docs.reader import Reader
from pte_exports import Module
from support import assert_agrees

TINY = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


def assert_equals(got, expected):
    assert_agrees({"y": np.asarray(got)}, {"y": expected.detach().numpy()})


def lowered(module, *inputs, constant_methods=None, **config):
    edge = to_edge(torch.export.export(module, inputs), constant_methods=constant_methods)
    return edge.to_executorch(ExecutorchBackendConfig(**config))


def coreml(page):
    assert "NOT RUN" in page.run()
    assert Path("model.mlpackage/Manifest.json").exists()


def edge(page):
    save(
        gtcrn="""g (float[2] x, float[2] conv_cache) => (float[2] y, float[2] conv_cache_out) {
            conv_cache_out = Add(x, conv_cache)
            y = Neg(conv_cache_out)
        }"""
    )
    x = torch.randn(2)
    page.names["inputs"] = [x]
    page.run()
    assert_equals(page.names["outputs"][0], -x)
    assert page.names["edge"].methods == {"forward"}
    assert len(ferrule.compile("gtcrn.pt2").instance().state) == 1


def executorch(page):
    x, mask = torch.randn(2, 4), torch.ones(2, 4)
    product = lowered(Module(lambda _, x, mask: x * mask), x, mask, constant_methods={"get_max_seq_len": 128})
    Path("model.pte").write_bytes(product.buffer)
    tuned = Module(lambda m, x: m.base(x) + m.lora(x), base=nn.Linear(4, 4), lora=nn.Linear(4, 4))
    split = lowered(tuned, x, external_constants=lambda node: "lora" if "lora" in node.name else "base")
    Path("tuned.pte").write_bytes(split.buffer)
    split.write_tensor_data_to_file(".")
    page.names |= {"x": x, "mask": mask}
    page.run()
    assert_equals(page.names["outputs"]["output_0"], x)
    assert page.names["length"] == 128
    assert_equals(ferrule.load("tuned.fer").instance().run([x])["output_0"], tuned(x))


def export(page):
    save(bert=encoder(), vad=VAD)
    Path("vad.json").write_text(
        next(each.text for each in blocks_of("command-line") if each.language == "json")
    )
    torch.export.save(torch.export.export(nn.Linear(4, 4), (torch.randn(1, 4),)), "model.pt2")
    assert page.run().count("passed") == 2
    tokens = {"input_ids": IDS, "attention_mask": np.ones_like(IDS)}
    assert_agrees(ferrule.compile("bert.pte").instance().run(tokens), reference("bert.onnx", tokens))


def from_executorch(page):
    model, x = nn.Linear(4, 4), torch.randn(2, 4)
    Path("model.pte").write_bytes(lowered(model, x).buffer)
    page.names |= {"torch": torch, "model": model, "x": x}
    assert "passed" in page.run()
    assert_equals(page.names["outputs"]["output"], model(x))


def pytorch(page):
    model, x, ids = nn.Linear(4, 4), torch.randn(2, 3, 4), torch.tensor([[1, 2, 3]])
    bert = transformers.BertModel(transformers.BertConfig(vocab_size=8, **TINY))
    llama = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=8, **TINY)).eval()
    lstm = nn.LSTM(4, 4, batch_first=True)
    page.names |= {"torch": torch, "model": model, "x": x, "bert": bert, "llama": llama, "lstm": lstm}
    page.names |= {"ids": ids, "mask": torch.ones_like(ids)}
    page.run()
    assert_equals(ferrule.load("model.fer").instance().run([x[:1]])["output"], model(x[:1]))
    outputs = page.names["program"].instance().run([ids[:, :2], torch.ones_like(ids[:, :2])])
    assert_equals(outputs["last_hidden_state"], bert(ids[:, :2]).last_hidden_state)
    longer = torch.randn(2, 7, 4)
    assert_equals(
        ferrule.compile(page.names["exported"]).instance().run([longer])["output_0"], lstm(longer)[0]
    )
    (logits,) = page.names["instance"].run(page.names["step"]).values()
    assert_equals(logits, llama(torch.tensor([[0]]), use_cache=False).logits)


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("name", NEED_TORCH)
def test_page(name):
    save(model=MODEL)
    with Reader(name) as page:
        globals()[name.replace("-", "_")](page)
