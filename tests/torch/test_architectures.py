"""Whole models agree with eager, as live programs and as .pt2 files through the command."""

import copy

import numpy as np
import pytest
import torch
import transformers
from torch.export import Dim
from torch.export._patches import register_lstm_while_loop_decomposition
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import ferrule
import torch_architectures
from exported_support import arrays, assert_outputs, eager
from support import run_command


def both_programs(exported):
    torch.export.save(exported, "model.pt2")
    run_command("compile", "model.pt2", "-o", "model.fer")
    return [ferrule.compile(exported), ferrule.load("model.fer")]


def check_calls(programs, module, calls):
    instances = [program.instance() for program in programs]
    for keywords in calls:
        expected = eager(module, keywords)
        assert min(np.abs(output).max() for output in expected) > 0.1
        for instance in instances:
            assert_outputs(instance.run(dict(zip(keywords, arrays(keywords), strict=True))), expected)


@pytest.mark.parametrize(
    "name",
    [
        "resnet18",
        "mobilenet_v3",
        "vit",
        "bert",
        "whisper_tiny_encoder",
        "llama",
        "t5",
        "wav2vec2",
        "convnext",
        "swin",
        "efficientnet",
        "unet",
        "transformer_encoder",
    ],
)
def test_architecture(folder, name):
    module, calls, dynamic_shapes = getattr(torch_architectures, name)()
    exported = torch.export.export(module, (), calls[0], dynamic_shapes=dynamic_shapes)
    check_calls(both_programs(exported), module, calls)


def test_lstm_of_any_length(folder):
    module = torch.nn.LSTM(8, 16, batch_first=True).eval()
    calls = [{"input": torch.randn(2, length, 8)} for length in (5, 1, 40)]
    with register_lstm_while_loop_decomposition():
        exported = torch.export.export(module, (), calls[0], dynamic_shapes={"input": {1: Dim("length")}})
    check_calls(both_programs(exported), module, calls)


def test_distilgpt2_decodes_with_its_cache_as_state(folder):
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)).eval()
    reference = copy.deepcopy(model)
    model.generation_config.cache_implementation = "static"
    model.generation_config.use_cache = True
    decoder = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=40, device="cpu")
    tokens = torch.randint(50257, (1, 35))
    with torch.no_grad():
        expected = reference(tokens, use_cache=False).logits.numpy()
        examples = {"input_ids": tokens[:, :3], "cache_position": torch.arange(3)}
        length = Dim("length", max=39)
        axes = {"input_ids": {1: length}, "cache_position": {0: length}}
        exported = torch.export.export(decoder, (), examples, dynamic_shapes=axes)
    assert np.abs(expected).max() > 1
    for program in both_programs(exported):
        instance = program.instance()
        assert sum(value.shape == (1, 12, 40, 64) for value in instance.state.values()) == 12
        for start, end in [(0, 3), *((i, i + 1) for i in range(3, 35))]:
            got = instance.run(arrays([tokens[:, start:end], torch.arange(start, end)]))
            assert_outputs(got, [expected[:, start:end]])
