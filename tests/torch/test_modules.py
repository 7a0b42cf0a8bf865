"""ferrule.compile on a torch.nn.Module."""

import pytest
import torch
import transformers
from torch import nn
from torch.export import Dim

import ferrule
from exported_support import Function, arrays, assert_calls_agree, saved


class Difference(nn.Module):
    def forward(self, left, right):
        return left - 2 * right


def input_shapes(program):
    return [port["shape"] for port in program.summary()["methods"][0]["inputs"]]


@pytest.mark.parametrize(
    "examples",
    [lambda x: (x, x), lambda x: [x.numpy(), x], lambda x: {"left": x, "right": x}],
    ids=["tuple", "list", "dict"],
)
def test_forms_of_example_inputs(examples):
    module = Difference().eval()
    program = ferrule.compile(module, example_inputs=examples(torch.ones(3)))
    assert_calls_agree(program, module, [(torch.randn(3), torch.randn(3))])


def test_shapes_make_axes_dynamic():
    module, shape = Difference().eval(), ("batch", 3)
    program = ferrule.compile(
        module,
        example_inputs=(torch.ones(1, 3), torch.ones(1, 3)),
        shapes={"left": shape, "right": shape},
        dims={"batch": (1, 8)},
    )
    assert input_shapes(program) == [["batch", 3]] * 2
    assert_calls_agree(program, module, [(torch.randn(n, 3), torch.randn(n, 3)) for n in (1, 8)])


def test_several_modules():
    small, large = nn.Linear(2, 2).eval(), nn.Linear(3, 3).eval()
    examples = [(torch.ones(2),), (torch.ones(3),)]
    assert_calls_agree(ferrule.compile([small, large], example_inputs=examples), small, examples[:1])
    named = ferrule.compile({"a": large, "b": small}, example_inputs={"b": examples[0], "a": examples[1]})
    assert named.methods == ["a", "b"]
    assert_calls_agree(named, large, examples[1:])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        (nn.LSTM, {}),
        (nn.GRU, {"batch_first": True}),
        (nn.RNN, {"bidirectional": True}),
    ],
)
def test_recurrent_layers_take_any_length(kind, settings):
    module = kind(5, 6, **settings).eval()
    calls = [(torch.randn(a, b, 5),) for a, b in [(3, 4), (1, 1), (9, 20)]]
    program = ferrule.compile(module, example_inputs=calls[0], dynamic_shapes=({0: Dim("a"), 1: Dim("b")},))
    assert input_shapes(program) == [["a", "b", 5]]
    assert_calls_agree(program, module, calls)


def test_only_what_the_table_lacks_is_decomposed():
    def forward(m, x):
        return nn.functional.soft_margin_loss(m.lstm(x)[0], x.sign(), reduction="none")

    module, calls = Function(forward, lstm=nn.LSTM(4, 4)), [(torch.randn(n, 2, 4),) for n in (3, 11)]
    program = ferrule.compile(module, example_inputs=calls[0], dynamic_shapes=(({0: Dim("length")},),))
    assert input_shapes(program) == [["length", 2, 4]]
    assert_calls_agree(program, module, calls)
    with pytest.raises(ferrule.Error, match="unsupported operator: aten::soft_margin_loss"):
        ferrule.compile(saved(torch.export.export(module, calls[0])))


def test_a_custom_operator_is_refused_by_name():
    @torch.library.custom_op("ferrule_tests::opaque", mutates_args=())
    def opaque(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    opaque.register_fake(torch.empty_like)
    with pytest.raises(ferrule.Error, match="unsupported operator: ferrule_tests::opaque"):
        ferrule.compile(Function(lambda _, x: opaque(x)), example_inputs=torch.ones(2))


@pytest.mark.parametrize(
    "options", [{"shapes": {"input_ids": (1, "n")}}, {"dynamic_shapes": {"input_ids": {1: Dim("n", max=99)}}}]
)
def test_a_cache_that_cannot_be_exported_is_left_out(options):
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2)).eval()
    with pytest.warns(ferrule.CompileWarning, match="use_cache=False"):
        program = ferrule.compile(model, example_inputs=torch.tensor([[1, 2, 3]]), **options)
    model.config.use_cache = False
    assert_calls_agree(program, model, [(torch.randint(999, (1, 7)),)])


def test_training_mode_gives_a_warning():
    with pytest.warns(ferrule.CompileWarning, match=r"training mode.*eval\(\)") as caught:
        program = ferrule.compile(nn.ReLU(), example_inputs=torch.ones(2))
    assert caught[0].filename == __file__
    assert program.instance().run(arrays(torch.tensor([-1.0, 2])))["output"].tolist() == [0, 2]


def test_mistakes():
    x = torch.ones(2)
    with pytest.raises(ferrule.Error, match="needs example_inputs"):
        ferrule.compile(nn.ReLU().eval())
    with pytest.raises(ferrule.Error, match=r"only for exporting a torch\.nn\.Module"):
        ferrule.compile(torch.export.export(nn.ReLU(), (x,)), example_inputs=x)
    with pytest.raises(ferrule.Error, match=r"torch\.export cannot export"):
        ferrule.compile(Function(lambda _, x: x if x.sum() > 0 else -x), example_inputs=x)
    with pytest.raises(ferrule.Error, match='"weight" has no data'):
        ferrule.compile(nn.Linear(2, 2, device="meta").eval(), example_inputs=x.to("meta"))
