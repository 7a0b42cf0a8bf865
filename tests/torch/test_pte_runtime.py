"""Ferrule gives what ExecuTorch's own runtime gives for the same .pte file."""

import functools

import executorch.kernels.quantized  # noqa: F401  (registers the kernels)
import numpy as np
import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.external_constants_pass import delegate_external_constants_pass_unlifted
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.extension.pybindings import portable_lib

import ferrule
import pte_files
from executorch_exports import EXAMPLES, export_with_xnnpack
from pte_exports import EXPORTS, Export, Module, accumulate, noise
from pte_programs import PROGRAMS
from real_models import folder_case, folder_models_in
from support import assert_agrees, available

PTE_MODELS = folder_models_in("pte") or ["pte_fx_add"]


def in_executorch(source, data_path=None):
    if isinstance(source, bytes):
        return portable_lib._load_for_executorch_from_buffer(source)
    return portable_lib._load_for_executorch(str(source), data_path and str(data_path))


def run_method(module, inputs, name="forward"):
    """The outputs are named as Ferrule names them."""
    results = module.run_method(name, [torch.as_tensor(x).clone() for x in inputs])
    return {f"output_{i}": np.asarray(y).copy() for i, y in enumerate(results) if y is not None}


def assert_calls_agree(source, calls):
    compiled, reference = ferrule.compile(source), in_executorch(source)
    instance = compiled.instance()
    for inputs in calls:
        assert_agrees(instance.run([np.asarray(x) for x in inputs]), run_method(reference, inputs))
    return compiled.summary()["methods"][0]


@functools.cache
def exported(name):
    export = EXPORTS[name]()
    return export.lowered().buffer, export.calls


def summary_of(name):
    return ferrule.compile(exported(name)[0]).summary()["methods"][0]


# ExecuTorch's wheel no longer reads the old layout. tests/python checks that file against its formula.
@pytest.mark.parametrize("model", [name for name in PTE_MODELS if name != "pte_fx_linear_old"])
def test_every_method_of_a_real_file_agrees(model):
    case, random = available(folder_case, model), np.random.default_rng(0)
    compiled = ferrule.compile(case.path)
    reference = in_executorch(case.path, next(case.path.parent.glob("*.ptd"), None))
    methods = {method["name"]: method for method in compiled.summary()["methods"]}
    assert set(methods) == set(reference.method_names())
    for name, method in methods.items():
        inputs = list(case.inputs(random).values()) if method["inputs"] else []
        assert_agrees(compiled.instance(method=name).run(inputs), run_method(reference, inputs, name))


@pytest.mark.parametrize("name", PROGRAMS)
def test_written_program_agrees(name):
    method, calls, _ = PROGRAMS[name]()
    assert_calls_agree(pte_files.program(method), calls)


@pytest.mark.parametrize("name", EXPORTS)
def test_export_agrees(name):
    data, calls = exported(name)
    assert (b"XnnpackBackend" in data) == name.startswith("xnnpack")
    assert_calls_agree(data, calls)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("dynamic_views_and_sizes", [["input_0_0", "input_0_1", 5]] * 2),
        ("lengths_that_only_share_a_bound", [["input_0_0", "input_0_1"], ["input_1_0", "input_0_1"]]),
        ("xnnpack_dynamic_image", [["input_0_0", 3, "input_0_2", "input_0_3"]]),
        ("xnnpack_dynamic_encoder", [["input_0_0", "input_0_1"], ["input_1_0", "input_0_1"]]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_axes_that_vary_are_found(name, shapes):
    assert [port["shape"] for port in summary_of(name)["inputs"]] == shapes


def test_state_has_its_name_from_the_file():
    assert list(ferrule.compile(exported("named_state_with_a_value")[0]).instance().state) == ["total"]


def test_map_takes_any_number_and_width_of_rows():
    axes = {0: torch.export.Dim("rows", max=6), 1: torch.export.Dim("width", max=4)}
    module = Module(lambda _, xs: torch._higher_order_ops.map(lambda x: x.sin(), xs))
    export = Export(module, noise((6, 2), (3, 4)), (axes,))
    data = export.lowered().buffer
    assert_calls_agree(data, noise((3, 4), (6, 4), (1, 4)))
    # ExecuTorch fails on narrower rows, so eager PyTorch is the reference for those.
    instance = ferrule.compile(data).instance()
    for (xs,) in export.calls:
        assert_agrees(instance.run([xs.numpy()]), {"output_0": xs.sin().numpy()})


@pytest.mark.parametrize("is_shared", [False, True])
def test_methods_share_state_where_the_file_does(is_shared):
    total, x = torch.randn(2, 3), torch.ones(2, 3)
    functions = {"forward": accumulate, "scale": lambda m, x: m.total.mul_(x * 3) + 1}
    programs = {
        name: Export(Module(each, total=total.clone()), [(x,)]).program() for name, each in functions.items()
    }
    config = ExecutorchBackendConfig(
        passes=[InitializedMutableBufferPass(["total"])],
        memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=is_shared),
        emit_mutable_buffer_names=True,
    )
    compiled = ferrule.compile(to_edge(programs).to_executorch(config).buffer)
    for name, after in ("forward", total + 1), ("scale", total * 3):
        instance = compiled.instance(method=name)
        instance.run([x.numpy()])
        assert_agrees(instance.state, {"total" if is_shared else f"{name}.total": after.numpy()})


def test_two_files_do_not_share_states_that_have_no_names():
    def exported(start):
        module = Module(accumulate, total=torch.full((2, 3), start))
        programs = {name: Export(module, noise((2, 3))).program() for name in ("first", "second")}
        config = ExecutorchBackendConfig(
            passes=[InitializedMutableBufferPass(["total"])],
            memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True),
        )
        return to_edge(programs).to_executorch(config).buffer

    starts = {"a": 1.0, "b": 2.0}
    files = {name: exported(start) for name, start in starts.items()}
    compiled = ferrule.compile(files)
    for name, start in starts.items():
        state = compiled.instance(method=f"{name}.second").state
        assert (state[f"{name}.shared_state_0"] == start).all()
    with pytest.raises(ferrule.Error, match="give each file a method name"):
        ferrule.compile(list(files.values()))


@pytest.mark.parametrize("xnnpack", [False, True])
def test_weights_in_a_ptd_file_agree(xnnpack, tmp_path):
    (inputs,) = noise((2, 4))
    program = torch.export.export(torch.nn.Linear(4, 3), inputs)
    if xnnpack:
        module = program.module()
        delegate_external_constants_pass_unlifted(module=module, gen_tag_fn=lambda _: "weights")
        program = torch.export.export(module, inputs)
    edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()] if xnnpack else None)
    lowered = edge.to_executorch(ExecutorchBackendConfig(external_constants=True))
    lowered.write_tensor_data_to_file(tmp_path)
    (tmp_path / "m.pte").write_bytes(lowered.buffer)
    (data_path,) = tmp_path.glob("*.ptd")
    expected = run_method(in_executorch(tmp_path / "m.pte", data_path), inputs)
    assert_agrees(ferrule.compile(tmp_path / "m.pte").instance().run([inputs[0].numpy()]), expected)
    with pytest.raises(ferrule.Error, match="--weights"):
        ferrule.compile(lowered.buffer)


def test_mobilenet_v2_agrees_and_is_fused(tmp_path):
    example = EXAMPLES["mobilenet_v2"]()
    export_with_xnnpack(example, tmp_path / "m.pte")
    kernels = assert_calls_agree(tmp_path / "m.pte", [example[1]])["kernels"]
    # The chains hold the other 40 convolutions.
    assert (kernels["Conv"], kernels["ConvChain"]) == (12, 14)
    assert sum(kernels.values()) <= 29


def test_minilm_agrees_and_is_fused(tmp_path):
    try:
        example = EXAMPLES["minilm"]()
    except OSError as error:
        pytest.skip(f"MiniLM cannot be downloaded ({type(error).__name__})")
    export_with_xnnpack(example, tmp_path / "m.pte")
    ids, mask, types = example[1]
    padded = mask * (torch.arange(mask.shape[1]) < 40)
    kernels = assert_calls_agree(tmp_path / "m.pte", [(ids, mask, types), (ids, padded, types)])["kernels"]
    assert kernels["Attention"] == 6
    assert "Softmax" not in kernels


@pytest.mark.parametrize(
    "name", ["int8_per_tensor", "int8_per_channel", "dynamic_int8", "int4_per_channel", "int4_per_group"]
)
def test_quantised_products_run_on_the_narrow_kernels(name):
    kernels = summary_of(f"xnnpack_{name}")["kernels"]
    assert "NarrowConv" in kernels and not kernels.keys() & {"Conv", "Dense", "MatMul"}
