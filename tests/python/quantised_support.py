"""Models of one quantised node, and ONNX Runtime set up to multiply 8-bit integers exactly."""

import numpy as np
import onnx
import onnx.reference

import ferrule
from ferrule._exact_products import make_weights_unsigned
from seeded import reals
from support import assert_agrees, reference_session, run_reference

BYTE_TYPES = [np.uint8, np.int8]
# ONNX Runtime has no kernels for signed values with unsigned weights.
BYTE_TYPE_PAIRS = [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)]


def narrow_dtype(name):
    return onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name.upper()))


def codes(dtype, *shape, seed=0):
    """Seeded integers over the whole range of a type, which is a name if it is under 8 bits."""
    rng = np.random.default_rng([seed, *shape])
    if not isinstance(dtype, str):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    count = 2 ** int(dtype[-1])
    least = 0 if dtype.startswith("u") else -count // 2
    return np.asarray(rng.integers(least, least + count, shape)).astype(narrow_dtype(dtype))


def scales(*shape, about=0.02, seed=0):
    return reals(*shape, low=about / 2, high=about * 2, seed=seed)


def build(nodes, values, fed, outputs=("y",), opset=21):
    """The model and its feeds. The values in `fed` are inputs with symbolic sizes, the others constants."""
    helper, values = onnx.helper, {name: np.asarray(value) for name, value in values.items()}
    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(values[name].dtype),
            [f"{name}_{axis}" for axis in range(values[name].ndim)],
        )
        for name in fed
    ]
    constants = [onnx.numpy_helper.from_array(x, name) for name, x in values.items() if name not in fed]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "test", inputs, results, constants)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11), {name: values[name] for name in fed}


def one_node(op, inputs, fed=(0,), outputs=("y",), opset=21, **attributes):
    """`op` may start with its domain. An input of None is left out, and `fed` holds positions."""
    domain, _, op = op.rpartition(".")
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    node = onnx.helper.make_node(op, names, outputs, domain=domain, **attributes)
    values = {name: value for name, value in zip(names, inputs, strict=True) if name}
    return build([node], values, [names[index] for index in fed if names[index]], outputs, opset)


def exact(model):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    make_weights_unsigned(copy.graph, onnx)
    return copy


def run(model, feeds, **options):
    return ferrule.compile(model, **options).instance().run(feeds)


def assert_gives(model, feeds, expected, tolerance=1e-4):
    """With symbolic sizes and the passes, and with fixed sizes and none."""
    shapes = {name: value.shape for name, value in feeds.items()}
    assert_agrees(run(model, feeds), expected, tolerance)
    assert_agrees(run(model, feeds, shapes=shapes, optimize=False), expected, tolerance)


def assert_as_runtime(model, feeds, tolerance=1e-4):
    assert_gives(model, feeds, run_reference(reference_session(exact(model)), feeds), tolerance)


def assert_as_specified(model, feeds):
    results = onnx.reference.ReferenceEvaluator(model).run(None, feeds)
    assert_gives(model, feeds, {port.name: y for port, y in zip(model.graph.output, results, strict=True)})
