"""Builds the example firmware, and runs it on qemu's MPS2 board."""

import contextlib
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ferrule
from support import BUILD, ROOT, command_path, parse_model, run_program, with_weights

FOLDER = BUILD / "firmware"

CORE_FUNCTIONS = [
    f"ferrule_{name}"
    for name in """
        fixed_allocator program_load_memory program_destroy instance_create instance_destroy instance_prepare
        instance_run instance_output instance_get_state instance_set_state instance_reset instance_save_state
        instance_restore_state remote_backend worker_serve
    """.split()  # noqa: SIM905
]


SPOTTER = with_weights(
    """
    g (float[1, 1, 8, 8] x, float[1, 1, 8] h_in) => (float[1, 4] y, float[1, 1, 8] h_out) {
        filtered = Conv <pads = [1, 1, 1, 1]> (x, taps, offsets)
        active = Relu(filtered)
        pooled = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (active)
        shape = Constant <value_ints = [1, 1, 16]> ()
        features = Reshape(pooled, shape)
        sequence, h_out = GRU <hidden_size = 8> (features, w, r, "", "", h_in)
        flat = Flatten(h_out)
        scores = Gemm(flat, classes)
        y = Softmax(scores)
    }""",
    taps=(4, 1, 3, 3),
    offsets=(4,),
    w=(1, 24, 16),
    r=(1, 24, 8),
    classes=(8, 4),
)
SPOTTER_STATE = {"h_out": "h_in"}

PERCEPTRON = with_weights(
    """
    g (float[N, 4] x) => (float[N, 3] y) {
        hidden = Gemm(x, w1, b1)
        active = Sigmoid(hidden)
        y = Gemm(active, w2, b2)
    }""",
    w1=(4, 25),
    b1=(25,),
    w2=(25, 3),
    b2=(3,),
)

LAYERS = parse_model("""
    g (float[4, 4] x, float[4, 4] b) => (float[4, 4] y) {
        difference = Sub(x, b)
        product = MatMul(difference, x)
        y = Add(product, b)
    }""")


def save_if_changed(program, name):
    """Leaves an equal file's time alone, so that a second run of the tests builds nothing."""
    path, fresh = FOLDER / name, FOLDER / "fresh.fer"
    program.save(fresh)
    if not path.exists() or path.read_bytes() != fresh.read_bytes():
        fresh.replace(path)
    return str(path)


def build():
    """Returns each image's path by its name."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    built_in = {
        "spotter.fer": ferrule.compile(SPOTTER, state=SPOTTER_STATE),
        "layers.fer": ferrule.compile(LAYERS, backend="remote:vulkan", place={"Sub": "remote"}),
    }
    settings = {
        "PROGRAMS": ";".join(save_if_changed(program, name) for name, program in built_in.items()),
        "SERVES": save_if_changed(ferrule.compile(PERCEPTRON, backend="remote"), "perceptron.fer"),
        "CORE_FUNCTIONS": ";".join(CORE_FUNCTIONS),
        "FERRULE_COMMAND": command_path(),
        "FERRULE_WERROR": "ON",
        "CMAKE_BUILD_TYPE": "MinSizeRel",
    }
    source, toolchain = ROOT / "tests" / "runtime" / "cortex_m", ROOT / "cmake" / "cortex-m.cmake"
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    run_program("cmake", "-G", "Ninja", "-S", source, "-B", FOLDER, "--toolchain", toolchain, *flags)
    run_program("cmake", "--build", FOLDER, timeout=1800)
    return {path.stem: path for path in FOLDER.rglob("*.elf")}


def qemu(image, console, line):
    """The command for a board with no network, and with these two of qemu's devices at its serial ports."""
    board = ["qemu-system-arm", "-machine", "mps2-an500", "-nodefaults", "-nic", "none", "-display", "none"]
    return [*board, "-no-reboot", "-serial", console, "-serial", line, "-kernel", image]


def run_image(image, line="null"):
    """What an image prints before it ends."""
    return run_program(*qemu(image, "stdio", line), stdin=subprocess.DEVNULL, timeout=60).stdout


def ram_in(console):
    """The last peaks that an image has printed, of its allocator and its stack."""
    return {name: int(count) for name, count in re.findall(r"bytes of (\w+): (\d+)\n", console)}


@dataclass
class Board:
    address: str
    process: subprocess.Popen
    console: Path


@contextlib.contextmanager
def serving(image, over="pty"):
    """Runs a worker's image, with its line at a pseudo-terminal or a Unix socket."""
    # A socket's path is too short for pytest's folders.
    with tempfile.TemporaryDirectory(prefix="ferrule-") as folder:
        console = Path(folder) / "console"
        line = "pty" if over == "pty" else f"unix:{folder}/line,server=on,wait=on"
        settings = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(qemu(image, f"file:{console}", line), text=True, **settings) as process:
            try:
                said = process.stdout.readline()
                found = re.search(r"redirected to (\S+)|waiting for connection", said)
                assert found, said
                yield Board(
                    f"serial:{found[1]}" if over == "pty" else f"unix:{folder}/line", process, console
                )
            finally:
                process.kill()
