"""Each script here runs under ONNX Runtime and under `ferrule.ort`, and must see the same."""

import queue
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ferrule
import ferrule.ort
from support import ACCUMULATE, AFFINE, STATE, affine, floats, onnxruntime, parse_model, save_model

pytestmark = pytest.mark.usefixtures("folder")

X = floats([1, 2, 3], [4, 5, 6])
MIXED = """
mixed (float[N, ?] x, int32[2] k, float[1] w, bool flag) => (float[M, ?] y, int32[2] j, double[?, ?] z)
    <float[1] w = {2}> {
    y = Mul(x, w)
    j = Neg(k)
    z = Cast<to = 11>(x)
}"""
FEEDS = {"x": X, "k": np.array([1, 2], np.int32), "flag": np.array(True)}
REDUCE = "g (float[N, 3] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, axes) }"

SCRIPTS = []


def script(function):
    SCRIPTS.append(function)
    return function


def open_session(ort, text, *arguments, **keywords):
    return ort.InferenceSession(parse_model(text).SerializeToString(), *arguments, **keywords)


def raises(call, *arguments, kind=Exception):
    with pytest.raises(kind):
        call(*arguments)
    return True


def signature(session):
    groups = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(port.name, port.type, port.shape, str(port)) for port in group] for group in groups]


@script
def sources(ort):
    path = save_model("m.onnx", AFFINE)
    for source in path, str(path), path.read_bytes():
        yield ort.InferenceSession(source, providers=["CPUExecutionProvider"]).run(None, {"x": X})
    yield raises(ort.InferenceSession, "absent.onnx"), raises(ort.InferenceSession, b"junk")


@script
def ports_and_outputs(ort):
    session = open_session(ort, MIXED)
    yield signature(session)
    for names in None, [], ["z", "y"], ("j", "j"):
        yield session.run(names, FEEDS)
    for w in floats(3), floats(4), floats(3):
        yield session.run(output_names=["y"], input_feed=FEEDS | {"w": w})
    yield session.run(["y"], FEEDS)


@script
def forms_of_input(ort):
    session = open_session(ort, MIXED)
    for x in [[1, 2]], [X[0], X[1]], X.T, X[:, ::2], X[:0], ort.OrtValue.ortvalue_from_numpy(X):
        yield session.run(None, FEEDS | {"x": x, "k": [3, 4]})


@script
def bad_calls(ort):
    session = open_session(ort, MIXED)
    yield raises(session.run, None, {"x": X}, kind=ValueError)
    yield raises(session.run, ["absent"], FEEDS), raises(session.run, "y", FEEDS)
    for change in {"x": X[0]}, {"x": X.astype(float)}, {"x": [[1], [2, 3]]}, {"x": [["a"]]}, {"other": X}:
        yield raises(session.run, None, FEEDS | change)
    yield raises(session.run, None, FEEDS | {"w": floats(1, 2)})
    yield session.run(None, FEEDS)


@script
def axes_that_are_an_input(ort):
    session = open_session(ort, REDUCE)
    yield signature(session)
    for axis in 0, 1, 0:
        yield session.run(None, {"x": X, "axes": [axis]})


@script
def metadata(ort):
    full = parse_model(REDUCE)
    full.producer_name, full.domain, full.model_version = "maker", "a.b", 3
    full.doc_string, full.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(full, {"labels": "cat,dog", "\u00e9": ""})
    for model in full, parse_model(AFFINE):
        meta = ort.InferenceSession(model.SerializeToString()).get_modelmeta()
        yield meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.graph_description
        yield meta.version, sorted(meta.custom_metadata_map.items())


@script
def options(ort):
    for kind in ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder:
        yield [(name, int(member)) for name, member in kind.__members__.items()]
    chosen, run = ort.SessionOptions(), ort.RunOptions()
    for each in chosen, run:
        values = {name: getattr(each, name) for name in dir(each) if not name.startswith("_")}
        yield [(name, getattr(v, "name", v)) for name, v in values.items() if not callable(v)]
        yield raises(setattr, each, "misspelt", 1, kind=AttributeError)
    chosen.intra_op_num_threads = 2
    chosen.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    chosen.add_session_config_entry("session.intra_op.allow_spinning", "0")
    chosen.add_free_dimension_override_by_name("N", 2)
    chosen.add_free_dimension_override_by_name("absent", 5)
    yield chosen.get_session_config_entry("session.intra_op.allow_spinning")
    yield raises(chosen.get_session_config_entry, "absent", kind=RuntimeError)
    session = open_session(ort, AFFINE, sess_options=chosen)
    yield signature(session), session.get_session_options().intra_op_num_threads
    yield session.run(None, {"x": X}, run), raises(session.run, None, {"x": X[:1]})
    run.terminate = True
    yield raises(session.run, None, {"x": X}, run)


@script
def providers(ort):
    yield ort.get_device(), "CPUExecutionProvider" in ort.get_available_providers()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        wanted = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
        session = open_session(ort, AFFINE, providers=wanted)
    yield [(each.category, "CUDAExecutionProvider" in str(each.message)) for each in caught]
    session.set_providers(["CPUExecutionProvider"])
    yield session.get_providers(), session.get_provider_options(), session.run(None, {"x": X})


@script
def values(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array, "cpu")
    value.update_inplace(-X)
    yield array, value.data_ptr() == array.ctypes.data, raises(value.update_inplace, X[0])
    for each in value, *open_session(ort, AFFINE).run_with_ort_values(None, {"x": value}):
        yield each.shape(), each.data_type(), each.element_type(), each.tensor_size_in_bytes()
        yield each.device_name(), each.is_tensor(), each.has_value(), each.is_sparse_tensor()
        yield each.numpy(), np.asarray(each), ort.OrtValue.from_dlpack(each).numpy()
    for element_type in np.int8, onnx.TensorProto.DOUBLE:
        yield ort.OrtValue.ortvalue_from_shape_and_type([2, 1], element_type).data_type()
    yield raises(ort.OrtValue.ortvalue_from_numpy, X, "cuda")


@script
def binding(ort):
    session = open_session(ort, MIXED)
    bound = session.io_binding()
    x, y = X.copy(), np.zeros_like(X)
    j = ort.OrtValue.ortvalue_from_shape_and_type([2], np.int32)
    bound.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    bound.bind_cpu_input("k", FEEDS["k"])
    bound.bind_ortvalue_input("flag", ort.OrtValue.ortvalue_from_numpy(FEEDS["flag"]))
    bound.bind_output("z")
    bound.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    bound.bind_ortvalue_output("j", j)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(bound)
        yield y, j.numpy(), bound.copy_outputs_to_cpu(), [each.shape() for each in bound.get_outputs()]
    bound.bind_cpu_input("x", X[:1])
    yield raises(session.run_with_iobinding, bound)
    bound.clear_binding_outputs()
    bound.bind_output("y")
    session.run_with_iobinding(bound)
    yield bound.copy_outputs_to_cpu()
    bound.clear_binding_inputs()
    yield raises(session.run_with_iobinding, bound)


@script
def threads(ort):
    chosen = ort.SessionOptions()
    chosen.intra_op_num_threads = 2
    plain, settled = open_session(ort, AFFINE, chosen), open_session(ort, REDUCE, chosen)

    def call(i):
        x = np.full((20_000 + i, 3), i, np.float32)
        return plain.run(None, {"x": x})[0][-2:], settled.run(None, {"x": x[:i], "axes": [i % 2]})

    with ThreadPoolExecutor(4) as pool:
        yield list(pool.map(call, range(1, 40)))
    results = queue.Queue()
    plain.run_async(["y"], {"x": X}, lambda *result: results.put(result), "mine")
    yield results.get(timeout=60)


def plainly(seen):
    if isinstance(seen, np.ndarray):
        return seen.dtype.name, seen.shape, seen.tolist()
    return type(seen)(map(plainly, seen)) if isinstance(seen, list | tuple) else seen


@pytest.mark.parametrize("function", SCRIPTS)
def test_a_script_sees_the_same(function):
    ours, theirs = ([plainly(seen) for seen in function(ort)] for ort in (ferrule.ort, onnxruntime))
    assert ours == theirs


def test_a_session_takes_a_program():
    model = parse_model(AFFINE)
    onnx.helper.set_model_props(model, {"rate": "16000"})
    source = ferrule.ort.InferenceSession(model)
    program = ferrule.compile(model)
    program.save("m.fer")
    for session in map(ferrule.ort.InferenceSession, ["m.fer", bytes(program)]):
        assert (signature(session), session.get_modelmeta()) == (signature(source), source.get_modelmeta())
        np.testing.assert_array_equal(session.run(None, {"x": X.tolist()})[0], affine(X))


def test_threads_share_the_state_of_a_program():
    session = ferrule.ort.InferenceSession(bytes(ferrule.compile(parse_model(ACCUMULATE), state=STATE)))
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: -session.run(None, {"x": [1, 1]})[0][0], range(500))
    assert sorted(totals) == list(range(1, 501))


def test_a_session_compiles_again_from_another_folder(monkeypatch):
    session = ferrule.ort.InferenceSession(save_model("m.onnx", REDUCE))
    monkeypatch.chdir("..")
    assert session.run(None, {"x": X, "axes": [1]})[0].tolist() == [6, 15]


@pytest.mark.parametrize(("name", "value"), [("enable_profiling", True), ("optimized_model_filepath", "o")])
def test_an_option_that_would_write_a_file_warns(name, value):
    chosen = ferrule.ort.SessionOptions()
    setattr(chosen, name, value)
    with pytest.warns(UserWarning, match=name):
        open_session(ferrule.ort, AFFINE, chosen)
