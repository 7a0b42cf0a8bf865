"""`validate` refuses a damaged package. The whole one is from coremltools' converter."""

import shutil
import sys

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.proto import MIL_pb2

from ferrule import Error
from ferrule._coreml import Predictor, can_run, validate
from mil_packages import from_module
from support import HOSTILE_NAME, assert_safe_on_a_terminal

pytestmark = pytest.mark.filterwarnings("ignore")
MODEL, WEIGHTS = "Data/com.apple.CoreML/model.mlmodel", "Data/com.apple.CoreML/weights/weight.bin"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    module = torch.nn.Sequential(torch.nn.Conv1d(4, 6, 3), torch.nn.Tanh())
    path, shape = tmp_path_factory.mktemp("whole") / "m.mlpackage", (1, 4, ct.RangeDim(3, 20))
    return from_module(path, module, torch.zeros(1, 4, 8), shape, outputs=[ct.TensorType("y")])


@pytest.fixture
def package(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "m.mlpackage")


class Parts:
    def __init__(self, package):
        self.spec = ct.utils.load_spec(str(package / MODEL))
        (self.block,) = self.spec.mlProgram.functions["main"].block_specializations.values()
        self.conv, self.tanh = (each for each in self.block.operations if each.type != "const")
        self.weight = next(each for each in self.block.operations if "weight" in each.outputs[0].name)
        self.input = self.spec.description.input[0].type.multiArrayType
        self.output = self.tanh.outputs[0].type.tensorType

    def rename_convolution(self, name):
        self.conv.outputs[0].name = self.tanh.inputs["x"].arguments[0].name = name


DAMAGES = {
    "type": (lambda p: setattr(p.output, "dataType", MIL_pb2.INT32), "Mismatch between var types"),
    "size": (lambda p: setattr(p.output.dimensions[1].constant, "size", 7), "Mismatch between var types"),
    "rank": (
        lambda p: (p.output.ClearField("dimensions"), p.output.ClearField("rank")),
        r"is declared float32\[\]",
    ),
    "operator": (lambda p: setattr(p.tanh, "type", "tanhh"), "tanhh"),
    "operand": (lambda p: setattr(p.tanh.inputs["x"].arguments[0], "name", "absent"), "absent not found"),
    "parameter": (lambda p: p.conv.inputs.pop("pad"), "lacks the parameter pad"),
    "offset": (
        lambda p: setattr(p.weight.attributes["val"].blobFileValue, "offset", 8),
        "coremltools refuses",
    ),
    "constant": (lambda p: p.weight.outputs[0].type.tensorType.dimensions.pop(), "the type of its value"),
    "keyword": (lambda p: p.rename_convolution("state"), '"state" cannot be a name'),
    "hostile name": (lambda p: p.rename_convolution(HOSTILE_NAME), "cannot be a name"),
    "second definition": (lambda p: p.rename_convolution("x"), '"x" is defined twice'),
    "described name": (
        lambda p: setattr(p.spec.description.output[0], "name", "z"),
        "outputs that it describes",
    ),
    "described type": (lambda p: setattr(p.input, "dataType", p.input.INT32), "described otherwise"),
    "no range": (lambda p: p.input.ClearField("shapeRange"), "unknown size but no range"),
    "empty range": (lambda p: setattr(p.input.shapeRange.sizeRanges[2], "lowerBound", 0), "starts at 1"),
    "version": (lambda p: setattr(p.spec, "specificationVersion", 8), "not that of version 8"),
}


def test_a_whole_package_is_described_and_left_as_it_was(package):
    def files():
        return {path: path.stat().st_mtime_ns for path in package.rglob("*")}

    before = files()
    assert validate(package) == "an ML Program of 2 operators, for iOS 18, macOS 15 or later"
    assert files() == before


@pytest.mark.parametrize("name", DAMAGES)
def test_a_damaged_program_is_refused(name, package):
    (damage, message), parts = DAMAGES[name], Parts(package)
    damage(parts)
    (package / MODEL).write_bytes(parts.spec.SerializeToString())
    with pytest.raises(Error, match=message) as caught:
        validate(package)
    assert str(package) in str(caught.value)
    assert_safe_on_a_terminal(str(caught.value))


@pytest.mark.parametrize("file", ["Manifest.json", MODEL, WEIGHTS], ids=["manifest", "model", "weights"])
@pytest.mark.parametrize("share", [None, 0, 0.5], ids=["missing", "empty", "halved"])
def test_a_file_that_is_missing_or_cut_short_is_refused(file, share, package):
    content = (package / file).read_bytes()
    (package / file).unlink()
    if share is not None:
        (package / file).write_bytes(content[: int(len(content) * share)])
    with pytest.raises(Error, match=r"m\.mlpackage"):
        validate(package)


def test_core_ml_runs_on_macos_alone(package):
    assert can_run() == (sys.platform == "darwin")
    if can_run():
        assert Predictor.load(package).run({"x": np.zeros((1, 4, 5))})["y"].shape == (1, 6, 3)
    else:
        with pytest.raises(Error, match="only on macOS"):
            Predictor.load(package)
