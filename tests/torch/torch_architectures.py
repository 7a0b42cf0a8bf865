"""Real architectures with seeded weights. Each gives a module, keywords for calls, and dynamic shapes."""

import torch
import torchvision.models as vision
import transformers as hf
from torch import nn
from torch.export import Dim

SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128}
TEXT_AXES = {0: Dim("batch", max=16), 1: Dim("length", max=128)}


def _stirred(module):
    """New layers have biases of 0 and scales of 1, which would hide a fault in using them."""
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.squeeze().dim() <= 1:
                parameter.add_(0.1 * torch.randn_like(parameter))
    return module.eval()


def _classifier(module, side):
    """With the statistics of a batch, so that activations neither vanish nor grow through the layers."""
    for layer in _stirred(module).modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        module(torch.randn(4, 3, side, side))
    return module.eval(), [{"x": torch.randn(1, 3, side, side)}], None


def _tokens(batch, length, **more):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(100, (batch, length)), "attention_mask": mask, **more}


def _text_model(module):
    calls = [_tokens(2, 9), _tokens(1, 1), _tokens(3, 70)]
    return _stirred(module), calls, dict.fromkeys(calls[0], TEXT_AXES)


def resnet18():
    return _classifier(vision.resnet18(), 224)


def mobilenet_v3():
    module, calls, _ = _classifier(vision.mobilenet_v3_small(), 224)
    nn.init.normal_(module.classifier[-1].weight, std=0.3)
    return module, calls, None


def vit():
    module = hf.ViTForImageClassification(hf.ViTConfig(**SMALL, num_labels=10, initializer_range=0.1))
    return _stirred(module), [{"pixel_values": torch.randn(1, 3, 224, 224)}], None


def bert():
    return _text_model(hf.BertModel(hf.BertConfig(**SMALL, vocab_size=100, initializer_range=0.1)))


def whisper_tiny_encoder():
    config = hf.WhisperConfig(d_model=384, encoder_layers=4, encoder_attention_heads=6, encoder_ffn_dim=1536)
    module = hf.models.whisper.modeling_whisper.WhisperEncoder(config)
    return _stirred(module), [{"input_features": torch.randn(1, 80, 3000)}], None


def llama():
    config = hf.LlamaConfig(
        **SMALL, vocab_size=100, num_key_value_heads=2, use_cache=False, initializer_range=0.1
    )
    return _text_model(hf.LlamaForCausalLM(config))


def t5():
    config = hf.T5Config(
        vocab_size=100, d_model=32, d_kv=8, d_ff=64, num_layers=1, num_heads=4, use_cache=False
    )
    calls = [
        _tokens(b, n, decoder_input_ids=torch.randint(100, (b, m))) for b, n, m in [(2, 9, 5), (3, 40, 21)]
    ]
    axes = dict.fromkeys(calls[0], TEXT_AXES) | {"decoder_input_ids": TEXT_AXES | {1: Dim("decoded", max=64)}}
    return _stirred(hf.T5ForConditionalGeneration(config)), calls, axes


def wav2vec2():
    module = hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(**SMALL, conv_dim=(16,) * 7, initializer_range=0.1))
    calls = [{"input_values": torch.randn(1, length)} for length in (4000, 5555)]
    return _stirred(module), calls, {"input_values": {1: Dim.DYNAMIC}}


def convnext():
    blocks = [vision.convnext.CNBlockConfig(16, 32, 1), vision.convnext.CNBlockConfig(32, None, 1)]
    return _classifier(vision.ConvNeXt(blocks, layer_scale=1.0), 64)


def swin():
    return _classifier(vision.SwinTransformer([4, 4], 16, [2, 2], [2, 4], [7, 7]), 72)


def efficientnet():
    block = vision.efficientnet.MBConvConfig
    return _classifier(vision.EfficientNet([block(1, 3, 1, 16, 8, 1), block(6, 5, 2, 8, 24, 2)], 0.2), 64)


class _UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.SiLU())
        self.down = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 16, 3, padding=1), nn.InstanceNorm2d(16))
        self.up = nn.ConvTranspose2d(16, 8, 2, 2)
        self.last = nn.Conv2d(32, 2, 3, padding=1, padding_mode="reflect")

    def forward(self, x):
        skip = self.first(x)
        low = self.down(skip)
        smooth = nn.functional.interpolate(low, scale_factor=2, mode="bilinear")
        return self.last(torch.cat([skip, self.up(low), smooth], 1))


def unet():
    calls = [{"x": torch.randn(1, 3, h, w)} for h, w in [(16, 24), (40, 10)]]
    return _stirred(_UNet()), calls, {"x": {2: 2 * Dim("h", min=3, max=99), 3: 2 * Dim("w", min=3, max=99)}}


def transformer_encoder():
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    module = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    calls = [
        {"src": torch.randn(b, n, 32), "src_key_padding_mask": _tokens(b, n)["attention_mask"] == 0}
        for b, n in [(2, 9), (3, 30)]
    ]
    return _stirred(module), calls, dict.fromkeys(calls[0], TEXT_AXES)
