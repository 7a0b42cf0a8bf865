"""Torch tensors go in and come out, in any memory format."""

import numpy as np
import pytest
import torch

import ferrule
from ferrule.runners import FusionRunner, LightRunner, ModelRunner
from support import parse_model

FORMS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(0, 3).contiguous().transpose(0, 3),
    "sliced": lambda x: x.repeat_interleave(2, dim=3)[..., 1::2],
    "expanded": lambda x: x[:1].expand_as(x),
    "with_gradient": lambda x: x.clone().requires_grad_(),
    "parameter": torch.nn.Parameter,
    "lazily_negated": lambda x: torch.complex(x, x).conj().imag,
}


def negation(kind="float"):
    return ferrule.compile(
        parse_model(f"g ({kind}[N, 3, 4, 5] x) => ({kind}[N, 3, 4, 5] y) {{ y = Neg(x) }}")
    )


@pytest.mark.parametrize("form", FORMS)
def test_a_tensor_in_gives_a_tensor_out(form):
    x = FORMS[form](torch.randn(2, 3, 4, 5))
    for inputs in {"x": x}, [x]:
        torch.testing.assert_close(negation().instance().run(inputs)["y"], -x.detach(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        ("bfloat16", torch.bfloat16),
        ("float16", torch.float16),
        ("double", torch.float64),
        ("int8", torch.int8),
    ],
)
@pytest.mark.parametrize("form", ["contiguous", "channels_last"])
def test_out_takes_a_tensor_of_any_type_and_format(kind, dtype, form):
    x = (torch.randn(2, 3, 4, 5) * 9).to(dtype)
    instance, out = negation(kind).instance(), FORMS[form](torch.zeros_like(x))
    assert torch.equal(instance.run([x])["y"], -x)
    assert instance.run([x], out=[out])["y"] is out
    assert torch.equal(out, -x)


@pytest.mark.parametrize("kind", [LightRunner, ModelRunner, FusionRunner])
def test_a_runner_answers_in_kind(kind):
    x = FORMS["channels_last"](torch.randn(2, 3, 4, 5))
    index = {"index": 0} if kind is FusionRunner else {}
    with kind(negation()) as runner:
        assert torch.equal(runner.run({"x": x}, **index)["y"], -x)
        assert torch.equal(runner.submit([x], **index).result()["y"], -x)
        assert isinstance(runner.run([x.numpy()], **index)["y"], np.ndarray)


def test_a_tensor_that_cannot_cross_is_refused():
    instance, x = negation().instance(), torch.randn(2, 3, 4, 5)
    for unfit in x.to_sparse(), x.to("meta"):
        with pytest.raises(ferrule.Error, match=r'input "x".*dense, and in the CPU'):
            instance.run([unfit])
    with pytest.raises(ferrule.Error, match="need no gradient"):
        instance.run([x], out=[x.clone().requires_grad_()])
