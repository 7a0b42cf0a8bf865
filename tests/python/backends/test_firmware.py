"""The runtime on a Cortex-M, under qemu: by itself, as a worker, and as a worker's client."""

import re

import numpy as np
import pytest
from firmware import (
    FOLDER,
    LAYERS,
    PERCEPTRON,
    SPOTTER,
    SPOTTER_STATE,
    build,
    ram_in,
    run_image,
    serving,
)
from workers import worker

import ferrule
from seeded import normal
from support import (
    assert_agrees,
    parse_model,
    reference_session,
    run_command,
    run_program,
    run_reference,
    with_weights,
)

CALLS = 3
STACK_BYTES = 32 * 1024
HEAP = re.compile(r"_?(malloc|calloc|realloc|memalign|free|sbrk)(_r)?|aligned_alloc|operator (new|delete).*")
CPP_SUPPORT = re.compile(r".*(__cxa_|__aeabi_atexit|__gxx_personality|_Unwind_|typeinfo|_GLOBAL__sub_I).*")

# With those of SPOTTER, and Random, these use every kernel. Each computes y from x, which is N x 4 x 4.
OPERATORS = [
    "y = MatMul(x, x)",
    "w = Slice(x, zero, one) v = Unsqueeze(w, zero) y = Conv(v, v)",
    "v = Unsqueeze(x, zero) y = Attention(v, v, v)",
    "y = LayerNormalization(x, gains)",
    'y = Pad <mode = "reflect"> (x, pads)',
    'y = Resize <mode = "linear"> (x, "", scales)',
    "y = CumSum(x, axis)",
    "y = ReduceLogSumExp(x, one)",
    "y = Det(x)",
    'v = Unsqueeze(x, three) y = DFT(v, "", axis)',
    "values, y = TopK(x, three)",
    "i = ArgMax <axis = 1> (x) g = GatherElements <axis = 1> (x, i) y = ScatterElements(x, i, g)",
    "i = ArgMin(x) n = Neg(i) m = Mul(n, i) c = Less(m, n) w = Where(c, m, i) y = Cast <to = 1> (w)",
    "v = Floor(x) y = Unique(v)",
    "s = Shape(x) n = Size(x) r = Range(axis, n, axis) y = Concat <axis = 0> (s, r)",
    "f = Floor(x) c = Cast <to = 3> (f) y = MatMulInteger(c, codes)",
    "v = Unsqueeze(x, zero) t = Transpose <perm = [0, 2, 1, 3]> (v) c = Conv(t, mix) r = Relu(c)"
    " y = Conv <group = 2> (r, taps)",
    "scores = Slice(x, zero, one, one) y = NonMaxSuppression(x, scores, three)",
]
CONSTANTS = """
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] three = {3}, int64 axis = {1},
    int64[6] pads = {0, 1, 2, 0, 2, 1}, float[3] scales = {1, 1.5, 2}, float[4] gains = {1, 2, 3, 4},
    int8[4, 2] codes = {1, -2, 3, 4, 5, 6, -128, 127}, float[2, 4, 1, 1] mix = {1, -2, 3, 4, 5, 6, -7, 8},
    float[2, 1, 1, 3] taps = {1, 2, 3, -4, 5, 6}
"""


@pytest.fixture(scope="module")
def images():
    return build()


def symbols(file, pattern=".*"):
    lines = run_program("arm-none-eabi-nm", "--demangle", "--format=just-symbols", file).stdout.splitlines()
    return {name for name in lines if re.fullmatch(pattern, name)}


def kernels_in(image):
    return {name.removeprefix("ferrule::cpu::k")[:-6] for name in symbols(image, r"ferrule::cpu::k\w+Kernel")}


def samples(call, count):
    """The test signal of examples/cortex_m/run.c."""
    return (((7 * np.arange(count) + 3 * call) % 17 - 8) / 8).astype(np.float32)


def printed_outputs(console):
    assert "error" not in console, console
    outputs = [np.array(row.split(), np.float32) for row in re.findall(r"output 0:(.*)", console)]
    assert len(outputs) == CALLS, console
    return outputs


def rows(count):
    return {"x": normal(count, 4, seed=count)}


def assert_serves_the_perceptron(board, batches=(1,)):
    instance = ferrule.compile(PERCEPTRON, backend="remote").instance(remote=board.address)
    for count in batches:
        assert_agrees(instance.run(rows(count)), run_reference(reference_session(PERCEPTRON), rows(count)))


def test_the_core_is_at_most_50_kb_of_code(images):
    table = run_program("arm-none-eabi-size", "-A", images["core"]).stdout
    sections = {name: int(size) for name, size in re.findall(r"^(\.\S+) +(\d+)", table, re.MULTILINE)}
    print(table)
    assert not kernels_in(images["core"])
    assert 0 < sections[".text"] <= 50_000
    # Nearly all of these are the texts of errors.
    assert sections[".rodata"] + sections.get(".data", 0) <= 7_000


def test_no_image_has_a_heap_or_exceptions(images):
    assert {"malloc", "_malloc_r", "memalign", "_sbrk", "operator new(unsigned int)"} <= symbols(
        images["with_heap"], HEAP
    )
    for name in "core", "run_spotter", "run_layers", "worker", "every_kernel":
        assert symbols(images[name], "ferrule::.*"), name
        assert not symbols(images[name], HEAP), name
        assert not symbols(images[name], CPP_SUPPORT), name


def test_no_other_part_of_the_library_needs_them(images):
    (library,) = FOLDER.rglob("libferrule_runtime.a")
    assert symbols(library, "ferrule_block_adapter_create")
    assert not symbols(library, HEAP) and not symbols(library, CPP_SUPPORT)


def test_an_image_has_only_the_kernels_that_its_program_needs(images):
    assert kernels_in(images["run_spotter"]) == {"Conv", "Copy", "Pool", "Recurrent", "Dense", "Softmax"}
    assert kernels_in(images["run_layers"]) == set()
    assert kernels_in(images["worker"]) == {"Dense"}


def test_it_runs_a_network_by_itself(images):
    console = run_image(images["run_spotter"])
    print(console)
    reference, state = reference_session(SPOTTER), np.zeros((1, 1, 8), np.float32)
    for call, y in enumerate(printed_outputs(console)):
        expected = run_reference(reference, {"x": samples(call, 64).reshape(1, 1, 8, 8), "h_in": state})
        state = expected.pop("h_out")
        assert_agrees({"y": y.reshape(1, 4)}, expected)
    assert ram_in(console)["stack"] < STACK_BYTES // 2


def test_it_calls_a_worker_that_delegates_to_vulkan(images):
    backends = ferrule.load(FOLDER / "layers.fer").summary()["backends"]
    assert backends["remote"]["nodes"] == 1 and backends["remote:vulkan"]["nodes"] == 2
    assert run_command("inspect", "--worker-kernels", FOLDER / "layers.fer").stdout.split() == ["Chain"]
    with worker() as host:
        console = run_image(images["run_layers"], line=host.address)
    print(console)
    for call, y in enumerate(printed_outputs(console)):
        x, b = samples(call, 32).reshape(2, 4, 4)
        assert_agrees({"y": y.reshape(4, 4)}, run_reference(reference_session(LAYERS), {"x": x, "b": b}))


@pytest.mark.parametrize("over", ["pty", "socket"])
def test_it_serves_a_host(images, over):
    with serving(images["worker"], over) as board:
        assert_serves_the_perceptron(board, batches=(1, 5, 0, 2))
        print(board.console.read_text())


def test_a_worker_uses_its_memory_again(images):
    with serving(images["worker"]) as board:
        peaks = []
        for _ in range(6):
            assert_serves_the_perceptron(board)
            peaks.append(ram_in(board.console.read_text())["memory"])
    assert peaks[-1] == peaks[1]


def test_a_worker_outlives_what_it_cannot_run(images):
    def run(model, inputs):
        ferrule.compile(model, backend="remote").instance(remote=board.address).run(inputs)

    with serving(images["worker"]) as board:
        with pytest.raises(ferrule.Error, match="lacks the kernel Softmax"):
            run(parse_model("g (float[1, 4] x) => (float[1, 4] y) { y = Softmax(x) }"), rows(1))
        wide = with_weights("g (float[N, 1] x) => (float[N, 128] y) { y = MatMul(x, w) }", w=(1, 128))
        with pytest.raises(ferrule.Error, match="out of memory"):
            run(wide, {"x": np.ones((500, 1), np.float32)})
        assert_serves_the_perceptron(board)


@pytest.fixture(scope="module")
def full_board(images):
    with serving(images["every_kernel"], "socket") as board:
        yield board


def test_state_stays_on_the_worker(full_board):
    instance = ferrule.compile(SPOTTER, state=SPOTTER_STATE, backend="remote").instance(
        remote=full_board.address
    )
    state = samples(0, 8).reshape(1, 1, 8)
    instance.state["h_in"] = state
    for call in range(CALLS):
        x = samples(call, 64).reshape(1, 1, 8, 8)
        expected = run_reference(reference_session(SPOTTER), {"x": x, "h_in": state})
        state = expected["h_out"]
        assert_agrees(instance.run({"x": x}) | {"h_out": instance.state["h_in"]}, expected)


def test_a_size_beyond_32_bits_is_an_error(full_board):
    model = parse_model("""
        g (int64[1] n) => (float y) <int64 axis = {0}> {
            zeros = ConstantOfShape(n)
            sums = CumSum(zeros, axis)
            y = ReduceMax <keepdims = 0> (sums)
        }""")
    instance = ferrule.compile(model, backend="remote").instance(remote=full_board.address)
    for count in 2**30 + 1, 2**32 + 1:
        with pytest.raises(ferrule.Error, match="out of memory"):
            instance.run([np.array([count])])


def test_every_kernel_agrees_with_onnx_runtime(images, full_board, folder):
    inputs = {"x": normal(4, 4, 4)}
    used = kernels_in(images["run_spotter"]) | {"Random"}
    for nodes in OPERATORS:
        model = parse_model(f"g (float[N, 4, 4] x) => (y) <{CONSTANTS}> {{ {nodes} }}", opset=23)
        program = ferrule.compile(model, backend="remote")
        outputs = program.instance(remote=full_board.address).run(inputs)
        assert_agrees(outputs, run_reference(reference_session(model), inputs))
        program.save(folder / "m.fer")
        used.update(run_command("inspect", "--worker-kernels", "m.fer").stdout.split())
    # Only a packed form has that kernel, and no worker is sent one.
    assert used == kernels_in(images["every_kernel"]) - {"PackedAttention"}
    ram = ram_in(full_board.console.read_text())
    print(ram)
    assert ram["stack"] < STACK_BYTES


def test_a_seed_gives_the_numbers_that_it_gives_on_the_host(full_board):
    model = parse_model("g () => (float[9] y) { y = RandomNormal <shape = [9], seed = 1.0> () }")
    drawn = ferrule.compile(model, backend="remote").instance(remote=full_board.address).run([])
    assert_agrees(drawn, ferrule.compile(model).instance().run([]))
