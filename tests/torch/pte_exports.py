"""Small modules, exported by ExecuTorch's own tools, each with the calls to make on it."""

from dataclasses import dataclass, field

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim
from torch.nn import functional
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Module(nn.Module):
    """`function(module, *inputs)`, with the given layers and buffers."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            if isinstance(member, torch.Tensor):
                self.register_buffer(name, member)
            else:
                self.add_module(name, member)

    def forward(self, *inputs):
        return self.function(self, *inputs)


@dataclass
class Export:
    module: nn.Module
    calls: list
    """The first call's inputs are the example."""
    dynamic: tuple | None = None
    xnnpack: bool = False
    config: dict = field(default_factory=dict)

    def program(self):
        dynamic = (self.dynamic,) if self.dynamic and isinstance(self.module, Module) else self.dynamic
        return torch.export.export(self.module, self.calls[0], dynamic_shapes=dynamic)

    def lowered(self):
        return to_edge_transform_and_lower(
            self.program(),
            partitioner=[XnnpackPartitioner()] if self.xnnpack else None,
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
        ).to_executorch(ExecutorchBackendConfig(**self.config))


def noise(*calls):
    """For each call, a shape or a list of shapes."""
    return [tuple(map(torch.randn, call if isinstance(call, list) else [call])) for call in calls]


def channels_last(calls):
    return [tuple(x.contiguous(memory_format=torch.channels_last) for x in call) for call in calls]


def quantised(module, calls, **settings):
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(**settings))
    observed = prepare_pt2e(torch.export.export(module.eval(), calls[0]).module(), quantizer)
    for call in calls:
        observed(*call)
    return convert_pt2e(observed)


EXPORTS = {}


def export(make):
    def seeded():
        torch.manual_seed(0)
        return make()

    EXPORTS[make.__name__] = seeded
    return seeded


# ---- Portable kernels ----


@export
def several_results():
    def function(m, x):
        first, second = x.split([2, 4], 1)
        grid = torch.arange(6).to(torch.float16) + torch.full((6,), 2, dtype=torch.int32)
        return m.norm(x), *x.topk(2), *x.max(1), first.sum(1), second.mean(), (x > 0).any(), grid, None, 7

    return Export(Module(function, norm=nn.LayerNorm(6)), noise((3, 6)))


@export
def views_of_planned_memory():
    def function(m, x):
        y = (x + 1).view(4, 6)
        return (y @ m.table.view(6, 2)).view(8), x.view(24), y.view(2, 12).cumsum(1)

    return Export(Module(function, table=torch.randn(3, 4)), noise((2, 3, 4)))


@export
def dim_orders():
    def function(m, x):
        y = m.conv(x)
        return y, y.contiguous().flatten(1) + 1

    conv = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    return Export(Module(function, conv=conv), channels_last(noise((2, 3, 6, 5))))


@export
def dynamic_views_and_sizes():
    def function(m, x, y):
        batch, length, _ = x.shape
        rows = m.linear(x + y).view(batch * length, 2, 2)
        return rows, torch.arange(length * 2 - 1) + batch, x[:, 1:].sum(1)

    axes = {0: Dim("batch", max=4), 1: Dim("length", min=4, max=16)}
    calls = noise([(2, 6, 5)] * 2, [(4, 16, 5)] * 2, [(1, 9, 5)] * 2)
    return Export(Module(function, linear=nn.Linear(5, 4)), calls, (axes, axes))


@export
def lengths_that_only_share_a_bound():
    def function(_, x, y):
        return x @ y.T

    calls = noise([(3, 8), (4, 8)], [(8, 8), (2, 8)])
    return Export(Module(function), calls, ({0: Dim("a", max=8)}, {0: Dim("b", max=8)}))


@export
def nested_branches():
    def function(_, x, y):
        def inner(x, y):
            return torch.cond(y.sum() > 0, lambda x, y: (x * y, x - y), lambda x, y: (x + y, y.cos()), (x, y))

        a, b = torch.cond(x.sum() > 0, inner, lambda x, y: (x.sin(), y.exp()), (x, y))
        return a + 1, b

    x, y = torch.rand(2, 3), torch.rand(2, 3)
    return Export(Module(function), [(x, y), (x, -y), (-x, y), (x, y)])


@export
def branch_on_a_size():
    def function(_, x):
        return torch.cond(x.shape[0] > 4, lambda x: x.sin(), lambda x: x.cos(), (x,))

    return Export(Module(function), noise((3, 2), (7, 2)), ({0: Dim("rows", max=8)},))


@export
def nested_maps():
    def function(_, xs, y):
        def element(x, y):
            return torch.cond(x.sum() > 0, lambda x, y: x + y, lambda x, y: x * y, (x, y))

        return map_rows(lambda row, y: map_rows(element, row, y) * 2, xs, y)

    return Export(Module(function), noise(*[[(3, 4, 2), (2,)]] * 2))


@export
def scan_with_a_carry():
    def function(m, xs, start):
        def step(carry, x):
            following = torch.tanh(carry @ m.weights + x)
            return following, following * 2

        return scan(step, start, xs)

    return Export(Module(function, weights=torch.randn(3, 3)), noise(*[[(5, 2, 3), (2, 3)]] * 2))


def accumulate(m, x):
    m.total.add_(x)
    return m.total.view(6) * 2


@export
def state_from_zeros():
    return Export(Module(accumulate, total=torch.zeros(2, 3)), noise(*[(2, 3)] * 3))


@export
def named_state_with_a_value():
    config = {"passes": [InitializedMutableBufferPass(["total"])], "emit_mutable_buffer_names": True}
    return Export(Module(accumulate, total=torch.randn(2, 3)), noise(*[(2, 3)] * 3), config=config)


@export
def cache_written_in_place():
    def function(m, row, position):
        torch.ops.aten.index_put_(m.cache, [None, position], row)
        return m.cache.cumsum(1)

    calls = [(torch.randn(1, 1, 3), torch.tensor([i])) for i in (0, 2, 1)]
    return Export(Module(function, cache=torch.zeros(1, 4, 3)), calls, config={"run_reinplace_pass": True})


@export
def size_from_data():
    def function(_, x, count):
        rows = count.item()
        torch._check(rows >= 1)
        torch._check(rows <= 5)
        return x.narrow(0, 0, rows) * 2

    return Export(Module(function), [(torch.randn(5, 2), torch.tensor([n])) for n in (2, 5, 1)])


@export
def quantised_operators():
    calls = noise((4, 8), (4, 8))
    return Export(quantised(nn.Linear(8, 6), calls, is_per_channel=True), calls)


# ---- XNNPACK ----


@export
def xnnpack_elementwise():
    def function(m, x, y):
        size = x.abs() + 0.5
        activations = (functional.gelu, functional.hardswish, functional.elu, functional.leaky_relu)
        functions = (torch.sigmoid, torch.tanh, torch.exp, torch.sin, torch.cos, torch.floor, torch.ceil)
        return (
            *(each(x) for each in activations + functions),
            *(size.sqrt(), size.rsqrt(), size.log(), -(x**2), y / size, x - y, (x * y).clamp(-0.5, 0.25)),
            *(torch.minimum(x, y), torch.maximum(x, y), x.softmax(-1), m.prelu(x), (x + y).relu()),
        )

    prelu = nn.PReLU(3)
    nn.init.normal_(prelu.weight)
    return Export(Module(function, prelu=prelu), noise([(2, 3, 4, 5), (4, 5)]), xnnpack=True)


@export
def xnnpack_movement_and_products():
    def function(m, x, y):
        joined = [torch.cat([x + i for i in range(count)], 1) for count in (2, 3, 4, 5)]
        padded = functional.pad(x, (1, 2, 0, 3), value=1.5)
        products = m.linear(x), x @ y.permute(0, 2, 1), x[0] @ m.table, torch.addmm(m.bias, x[1], m.table)
        return *joined, padded, x[:, 1:3] * 2, (x + y).view(-1, 10) * 2, *products

    members = {"linear": nn.Linear(5, 3), "table": torch.randn(5, 2), "bias": torch.randn(2)}
    return Export(Module(function, **members), noise([(2, 4, 5)] * 2), xnnpack=True)


@export
def xnnpack_images():
    def function(m, x):
        y = m.grouped(x).relu()
        z = torch.cat([m.depthwise(y), y], 1)
        return (
            m.transposed(functional.pad(z, (1, 0, 2, 1))[:, 2:8]),
            functional.max_pool2d(y, (3, 2), (2, 1), (1, 0), ceil_mode=True),
            functional.avg_pool2d(y, 3, 2, 1, count_include_pad=False),
            functional.interpolate(y, (7, 13), mode="bilinear"),
            functional.interpolate(y, (3, 11), mode="bilinear", align_corners=True),
            y * y.mean((2, 3), keepdim=True).sigmoid(),
            m.line(x[:, :, 0]),
        )

    members = {
        "grouped": nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), groups=2),
        "depthwise": nn.Conv2d(6, 12, 3, padding=1, groups=6),
        "transposed": nn.ConvTranspose2d(6, 4, (3, 2), 2, (1, 0), groups=2),
        "line": nn.Conv1d(4, 3, 3, dilation=2),
    }
    return Export(Module(function, **members), noise((2, 4, 11, 8)), xnnpack=True)


def small_network():
    return nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 4, 1))


@export
def xnnpack_dynamic_image():
    axes = {0: Dim("batch", max=3), 2: 2 * Dim("rows", min=2, max=8), 3: 2 * Dim("columns", min=2, max=8)}
    return Export(small_network(), noise((2, 3, 8, 6), (3, 3, 16, 16), (1, 3, 4, 10)), (axes,), xnnpack=True)


@export
def xnnpack_channels_last():
    return Export(small_network(), channels_last(noise((2, 3, 8, 6))), xnnpack=True)


@export
def xnnpack_half():
    return Export(
        nn.Sequential(nn.Linear(4, 3), nn.ReLU()).half(), [(torch.ones(2, 4).half(),)], xnnpack=True
    )


def residual_network():
    def function(m, x):
        y = m.first(x).relu()
        y = functional.max_pool2d(y + m.depthwise(y), (2, 2), (2, 2))
        return m.linear(torch.cat([y, y], 1).flatten(1))

    layers = {"first": nn.Conv2d(3, 4, 3, padding=1), "depthwise": nn.Conv2d(4, 4, 3, padding=1, groups=4)}
    return Module(function, linear=nn.Linear(72, 5), **layers)


@export
def xnnpack_int8_per_tensor():
    calls = noise(*[(2, 3, 6, 6)] * 3)
    return Export(quantised(residual_network(), calls), calls, xnnpack=True)


@export
def xnnpack_int8_per_channel():
    calls = noise(*[(2, 3, 6, 6)] * 3)
    return Export(quantised(residual_network(), calls, is_per_channel=True), calls, xnnpack=True)


@export
def xnnpack_dynamic_int8():
    calls = noise(*[(2, 3, 6, 6)] * 2)
    module = Module(
        lambda m, x: (m.conv(x), m.linear(x * 2)), conv=nn.Conv2d(3, 4, 3), linear=nn.Linear(6, 5)
    )
    return Export(quantised(module, calls, is_per_channel=True, is_dynamic=True), calls, xnnpack=True)


@export
def xnnpack_int4_per_channel():
    calls = noise((3, 10))
    settings = {"is_per_channel": True, "is_dynamic": True, "weight_qmin": -8, "weight_qmax": 7}
    return Export(quantised(nn.Linear(10, 6), calls, **settings), calls, xnnpack=True)


@export
def xnnpack_int4_per_group():
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_

    module = nn.Sequential(nn.Linear(96, 6))
    quantize_(module, Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)))
    return Export(module, noise((2, 3, 96)), xnnpack=True)


@export
def xnnpack_dynamic_encoder():
    import transformers

    config = transformers.BertConfig(
        vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=24
    )
    bert = transformers.BertModel(config, add_pooling_layer=False).eval()
    calls = []
    for shape in (2, 6), (4, 32), (1, 9):
        mask = torch.ones(shape, dtype=torch.int64)
        mask[0, -2:] = 0
        calls.append((torch.randint(50, shape), mask))
    axes = {0: Dim("batch", max=4), 1: Dim("length", max=32)}
    module = Module(lambda m, ids, mask: m.bert(ids, mask).last_hidden_state, bert=bert)
    return Export(module, calls, (axes, axes), xnnpack=True)
