"""The evaluator is an oracle for Core ML exports, so it is itself compared with torch here."""

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as Mil
from coremltools.converters.mil.mil import types
from torch import nn
from torch.nn import functional

from ferrule._coreml import Predictor, validate
from mil import EvaluationError, Evaluator
from mil_packages import from_module, saved
from support import assert_agrees

pytestmark = pytest.mark.filterwarnings("ignore")


class Convolutions(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            [
                nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2),
                nn.Conv2d(4, 4, 4, padding="same"),
                nn.Conv2d(4, 4, 3, padding=2, padding_mode="reflect"),
                nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
                nn.ConvTranspose2d(4, 2, (2, 3), stride=(3, 1), dilation=2),
                nn.MaxPool2d(3, 2, 1, ceil_mode=True),
                nn.AvgPool2d(3, 2, 1),
                nn.AvgPool2d(3, 2, 1, count_include_pad=False),
                nn.AvgPool2d(3, 2, ceil_mode=True, count_include_pad=False),
                nn.BatchNorm2d(4),
                nn.InstanceNorm2d(4, affine=True),
                nn.LocalResponseNorm(3, alpha=0.5),
                nn.PReLU(4),
                nn.PixelShuffle(2),
                nn.PixelUnshuffle(2),
                nn.ReplicationPad2d((1, 2, 0, 3)),
                nn.Upsample(scale_factor=(2, 3)),
                nn.Upsample(scale_factor=2, mode="bilinear"),
                nn.Upsample(size=(5, 17), mode="bilinear", align_corners=True),
                nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 5, stride=3), nn.MaxPool1d(2)),
            ]
        )
        for parameter in [*self.parameters(), self.layers[9].running_mean, self.layers[9].running_var]:
            nn.init.uniform_(parameter, 0.1, 1)

    def forward(self, x):
        sampled = functional.grid_sample(x, x[..., :2] / 2, align_corners=False)
        return sampled, *(layer(x) for layer in self.layers)


class Recurrences(nn.Module):
    def __init__(self):
        super().__init__()
        self.one_way, self.both_ways = nn.LSTM(6, 5), nn.LSTM(6, 4, bidirectional=True)
        self.gru, self.rnn = nn.GRU(6, 3), nn.RNN(6, 3)

    def forward(self, x):
        y, (h, c) = self.both_ways(x)
        return y, h, c, self.one_way(x)[0], self.gru(x)[0], self.rnn(x)[0]


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(20, 16), nn.LayerNorm(16)
        self.project, self.out = nn.Linear(16, 48), nn.Linear(16, 16)
        nn.init.normal_(self.norm.weight)

    def forward(self, x):
        places = torch.arange(x.shape[1])
        hidden = self.norm(self.embedding(x) + self.embedding(places))
        q, k, v = (part.reshape(2, -1, 2, 8).transpose(1, 2) for part in self.project(hidden).chunk(3, -1))
        fused = functional.scaled_dot_product_attention(q, k, v, places[:, None] >= places[None])
        plain = (q @ k.transpose(2, 3)).softmax(-1) @ v
        return (functional.gelu(self.out((fused + plain).transpose(1, 2).flatten(2))),)


class Assortment(nn.Module):
    def forward(self, x):
        values, indices = x.topk(3, dim=1)
        activations = [
            "elu",
            "hardsigmoid",
            "hardswish",
            "leaky_relu",
            "relu6",
            "silu",
            "softplus",
            "softsign",
        ]
        return (
            *(getattr(functional, name)(3 * x) for name in activations),
            functional.gelu(x, approximate="tanh"),
            torch.stack([x.erf(), x.exp(), x.sin(), x.atan(), x.floor(), x.sign(), x.clamp(-0.5, 0.7)], 1),
            torch.cat([x.abs().log(), x.abs().rsqrt(), x.abs() ** 1.5, torch.where(x > 0.3, x, -x / 3)], 2),
            torch.stack([x.sum(1), x.mean(1), x.amax(1), x.logsumexp(1), x.norm(dim=1), x.argmin(1).float()]),
            values,
            x.gather(1, indices),
            x.scatter_add(1, indices, values),
            x[:, torch.tensor([4, 0])],
            x[1, 1::2, -3:].flip(0).repeat(2, 3),
            x.cumsum(2).tril(),
            x.split([1, 4], 1)[1].permute(2, 0, 1),
        )


def assert_same_as_torch(path, module, x, tolerance=1e-4):
    got = Predictor(Evaluator(path)).run({"x": x.numpy()})
    with torch.no_grad():
        assert_agrees(got, {name: y.numpy() for name, y in zip(got, module(x), strict=True)}, tolerance)


@pytest.mark.parametrize(
    ("kind", "shape"), [(Convolutions, (2, 4, 8, 10)), (Recurrences, (7, 2, 6)), (Assortment, (2, 5, 6))]
)
def test_a_converted_module_agrees_with_torch(kind, shape, tmp_path):
    module = kind()
    path = from_module(tmp_path / "m.mlpackage", module, torch.randn(shape))
    assert "an ML Program" in validate(path)
    assert_same_as_torch(path, module, torch.randn(shape))


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 5e-3)])
def test_a_transformer_agrees_at_each_length_in_its_range(precision, tolerance, tmp_path):
    def tokens(length):
        return torch.randint(20, (2, length), dtype=torch.int32)

    module, settings = Transformer(), {"precision": precision, "outputs": [ct.TensorType(dtype=np.float32)]}
    path = from_module(tmp_path / "m.mlpackage", module, tokens(5), (2, ct.RangeDim(1, 12)), **settings)
    validate(path)
    for length in 1, 5, 12:
        assert_same_as_torch(path, module, tokens(length), tolerance)
    with pytest.raises(EvaluationError, match=r"13 is not in \[1, 12\]"):
        Evaluator(path).predict({"x": tokens(13).numpy()})


def test_the_gru_operator_agrees_with_torch(tmp_path):
    """The converter makes a loop of torch's GRU, so the operator is built here."""
    gru, x = nn.GRU(6, 3), torch.randn(4, 2, 6)
    weights = {
        key: getattr(gru, f"{name}_l0").detach().numpy()[[0, 1, 2, 6, 7, 8, 3, 4, 5]]
        for key, name in [
            ("weight_ih",) * 2,
            ("weight_hh",) * 2,
            ("input_bias", "bias_ih"),
            ("bias", "bias_hh"),
        ]
    }

    @Mil.program([Mil.TensorSpec(x.shape)], opset_version=ct.target.iOS18)
    def program(x):
        start = np.zeros((2, 3), np.float32)
        return Mil.gru(x=x, initial_h=start, reset_after=True, output_sequence=True, **weights)[0]

    assert_same_as_torch(saved(tmp_path / "m.mlpackage", program), lambda x: gru(x)[:1], x)


def test_a_branch_is_taken_by_its_condition(tmp_path):
    @Mil.program([Mil.TensorSpec((3,))], opset_version=ct.target.iOS18)
    def program(x):
        is_positive = Mil.greater(x=Mil.reduce_sum(x=x), y=0.0)
        return Mil.cond(pred=is_positive, _true_fn=lambda: Mil.exp(x=x), _false_fn=lambda: Mil.abs(x=x))

    path = saved(tmp_path / "m.mlpackage", program)
    validate(path)
    assert_same_as_torch(path, lambda x: [x.exp()], torch.tensor([1.0, -2, 3]))
    assert_same_as_torch(path, lambda x: [x.abs()], torch.tensor([1.0, -5, 3]))


def test_state_lasts_until_a_reset_and_rounds_to_float16(tmp_path):
    specs = [Mil.TensorSpec((1,), types.fp16), Mil.StateTensorSpec((1,), types.fp16)]

    @Mil.program(specs, opset_version=ct.target.iOS18)
    def program(x, total):
        return Mil.coreml_update_state(
            state=total, value=Mil.add(x=x, y=Mil.read_state(input=total)), name="y"
        )

    path = saved(tmp_path / "m.mlpackage", program, "fp16")
    validate(path)
    predictor = Predictor(Evaluator(path))
    assert [predictor.run({"x": np.array([x])})["y"].item() for x in (2000, 48, 1)] == [2000, 2048, 2048]
    predictor.reset()
    assert predictor.run({"x": np.array([3])})["y"].item() == 3


def test_a_value_that_is_not_of_its_declared_type_is_refused(tmp_path):
    evaluator = Evaluator(from_module(tmp_path / "m.mlpackage", nn.Tanh(), torch.zeros(2, 3)))
    (block,) = evaluator.get_spec().mlProgram.functions["main"].block_specializations.values()
    block.operations[-1].outputs[0].type.tensorType.dimensions[1].constant.size = 4
    with pytest.raises(EvaluationError, match=r"declared float32\[2, 4\] but is float32\(2, 3\)"):
        evaluator.predict({"x": np.zeros((2, 3), np.float32)})
