"""The reader of .pt2 files, on archives that are written here without torch."""

import copy
import io
import json
import math
import random
import sys
import warnings
import zipfile

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import ferrule
from pt2_archives import WEIGHT, files, meta, model, node, payload, symbol, tensor, tree, zipped, zipped_wide
from support import HOSTILE_NAME, assert_safe_on_a_terminal, command_error, run_program

X = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)
ODD = f"Add(Mul(Integer(2), {symbol('s0')}), Integer(1))"


def run(archive, x=X):
    return ferrule.compile(archive).instance().run({"x": x})["output"]


def rows(count):
    return np.ones((count, 2, 3), np.float32)


def dynamic(size, low=0, high=None, guards=()):
    program = model((size, 2, 3))
    program["range_constraints"] = {"s0": {"min_val": low, "max_val": high}}
    program["guards_code"] = list(guards)
    return program


def accepted_counts(program):
    instance, counts = ferrule.compile(zipped(files(program))).instance(), []
    for count in range(10):
        try:
            np.testing.assert_array_equal(instance.run([rows(count)])["output"], rows(count) + WEIGHT)
            counts.append(count)
        except ferrule.Error:
            pass
    return counts


@pytest.mark.parametrize(
    "pack",
    [zipped, zipped_wide, lambda entries: zipped(entries, zipfile.ZIP_DEFLATED)],
    ids=["stored", "zip64", "deflated"],
)
def test_kinds_of_zip(pack):
    archive = pack(files())
    assert zipfile.ZipFile(io.BytesIO(archive)).testzip() is None
    np.testing.assert_array_equal(run(archive), X + WEIGHT)


def test_a_large_compressed_weight():
    storage = np.random.default_rng(0).normal(size=1_000_000).astype(np.float32)
    archive = zipped(files(weight=payload(offset=999_994), storage=storage), zipfile.ZIP_DEFLATED)
    np.testing.assert_array_equal(run(archive), X + storage[-6:].reshape(2, 3))


@pytest.mark.parametrize("strides", [(3, 1), (1, 2), (8, 2), (0, 1), (1, 0), (0, 0), (1, 1), (2, 5)], ids=str)
@pytest.mark.parametrize("offset", [0, 5])
def test_strided_weights(strides, offset):
    storage = np.arange(20, dtype=np.float32)
    archive = zipped(files(weight=payload(strides=strides, offset=offset), storage=storage))
    expected = as_strided(storage[offset:], (2, 3), [4 * stride for stride in strides])
    np.testing.assert_array_equal(run(archive), X + expected)


def test_each_model_is_a_method(folder):
    entries = files(model(operator="aten.mul.Tensor"), name="scale") | files()
    (folder / "both.pt2").write_bytes(zipped(entries))
    (folder / "alone.pt2").write_bytes(zipped(files()))
    program = ferrule.compile("both.pt2")
    assert program.methods == ["model", "scale"]
    np.testing.assert_array_equal(program.instance("scale").run([X])["output"], X * WEIGHT)
    assert ferrule.compile("alone.pt2").methods == ["alone"]


def test_an_argument_is_not_the_weight_of_the_same_name():
    program = model()
    program["graph_module"]["module_call_graph"][0]["signature"]["forward_arg_names"] = ["w"]
    outputs = ferrule.compile(zipped(files(program))).instance().run({"w": X})
    np.testing.assert_array_equal(outputs["output"], X + WEIGHT)


@pytest.mark.parametrize(
    ("result", "names"),
    [
        (tree("builtins.tuple", children=[tree()] * 2), ["output_0", "output_1"]),
        (tree("builtins.dict", ["a", 7], [tree()] * 2), ["a", "7"]),
        (tree("a.Dataclass", [["a", "b"], ["unset"]], [tree()] * 2), ["a", "b"]),
        (tree("builtins.dict", ["a"], [tree("builtins.list", children=[tree()] * 2)]), ["a_0", "a_1"]),
        (tree("builtins.dict", ["1", 1], [tree()] * 2), ["1", "1_"]),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, list) else "",
)
def test_names_of_outputs(result, names):
    program = model()
    module = program["graph_module"]
    module["graph"]["outputs"] *= 2
    module["signature"]["output_specs"] *= 2
    module["module_call_graph"][0]["signature"]["out_spec"] = json.dumps([1, result])
    assert list(ferrule.compile(zipped(files(program))).instance().run([X])) == names


@pytest.mark.parametrize(
    ("size", "low", "high", "counts"),
    [
        (symbol("s0"), 3, 5, [3, 4, 5]),
        (symbol("s0"), 2, 3, [1, 2, 3]),
        (symbol("s0"), 7, None, [7, 8, 9]),
        (ODD, 1, 3, [3, 5, 7]),
        (f"Add({symbol('s0')}, Integer(-2))", 3, 4, [1, 2]),
    ],
    ids=["bounded", "from two", "unbounded", "odd", "less"],
)
def test_bounds_and_derived_sizes(size, low, high, counts):
    assert accepted_counts(dynamic(size, low, high)) == counts


@pytest.mark.parametrize(
    "guard",
    [
        "(N % 3) == 0",
        "N - 2 - 1 > 2 * 2 or not N >= 2 and N != 0",
        "max(4, N // 2, 9 - N) == 4",
        "-N**2 < -10",
        "(3 if N > 4 else N) == 3",
        "math.trunc(1.5*float(N)) <= 7",
    ],
)
def test_guards_are_checked(guard):
    expected = [n for n in range(10) if eval(guard, {"N": n, "math": math})]
    assert accepted_counts(dynamic(symbol("s0"), guards=[guard.replace("N", "L['x'].size()[0]")])) == expected


def test_a_guard_that_is_not_understood_gives_a_warning():
    with pytest.warns(ferrule.CompileWarning, match="not checked for is_prime"):
        ferrule.compile(zipped(files(dynamic(symbol("s0"), guards=["is_prime(L['x'].size()[0])"]))))


def changed(**fields):
    return files(model() | fields)


def nested(depth):
    program = model()
    program["graph_module"]["graph"]["nodes"][0]["inputs"][1]["arg"] = {"as_ints": "HERE"}
    return files() | {
        "models/model.json": json.dumps(program).replace('"HERE"', "[" * depth + "]" * depth).encode()
    }


REFUSED = {
    "torch.save.*torch.export.save": {"data.pkl": b"", "data/0": b""},
    "TorchScript.*torch.export.save": {"data.pkl": b"", "constants.pkl": b"", "code/__torch__.py": b""},
    "AOTInductor.*torch.export.save": {"archive_format": b"pt2", "data/aotinductor/model/a.so": b""},
    "torch 2.7 and earlier": {"serialized_exported_program.json": b"{}", "serialized_state_dict.pt": b""},
    "zip archive, but holds no program": {"notes.txt": b""},
    "weights are pickled.*save it again": files() | {"data/weights/model.pt": b""},
    '"w": it is pickled.*export': files(weight=payload() | {"use_pickle": True}),
    "version 9 .* too new": changed(schema_version={"major": 9, "minor": 0}),
    "version 7 .* too old": changed(schema_version={"major": 7, "minor": 3}),
    'archive has version "1"': files() | {"archive_version": b"1"},
    "not valid JSON": files() | {"models/model.json": b'{"graph_module": '},
    '"graph_module" is missing': changed(graph_module=None),
    "reaches outside the 24 bytes": files(weight=payload(offset=1)),
    "reaches outside": files(weight=payload(strides=(2**62, 2**62))),
    "negative stride": files(weight=payload(strides=(-3, 1), offset=3)),
    "has no data": files(storage=np.empty(0)),
    'lacks "data/weights/other"': files(weight=payload("other")),
    "complex": files(weight=payload(dtype=9)),
    r"unsupported operator: mine::blend \(1 node\)": files(model(operator="mine.blend.default")),
    "past the limit nesting=64": nested(100_000),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(folder, message):
    (folder / "m.pt2").write_bytes(zipped(REFUSED[message]))
    with pytest.raises(ferrule.Error, match=rf"^m\.pt2: .*{message}"):
        ferrule.compile("m.pt2")


def test_damage_to_the_zip_is_named(folder):
    archive = zipped(files())
    with pytest.raises(ferrule.Error, match="checksum is wrong"):
        ferrule.compile(archive.replace(WEIGHT.tobytes(), X.tobytes()))
    with pytest.raises(ferrule.Error, match="compressed by method 12"):
        ferrule.compile(zipped(files(), zipfile.ZIP_BZIP2))
    (folder / "m.pt2").write_bytes(archive[:-30])
    assert "cut short" in command_error("compile", "m.pt2", "-o", "m.fer")


def test_names_stay_text():
    with pytest.raises(ferrule.Error) as raised:
        ferrule.compile(zipped(files(weight=payload(HOSTILE_NAME))))
    assert_safe_on_a_terminal(str(raised.value))


def test_torch_is_not_imported(folder):
    (folder / "m.pt2").write_bytes(zipped(files()))
    # Where torch is not installed, an import that tolerates its absence would go unseen.
    (folder / "torch.py").touch()
    run_program(
        sys.executable,
        "-c",
        "import ferrule, sys; ferrule.compile('m.pt2'); assert 'torch' not in sys.modules",
    )


def rich_files():
    """With a derived size, a guard, a wrapper, a branch and a changed buffer."""
    program = dynamic(ODD, 1, 9, ["L['x'].size()[0] != 7"])
    graph, signature = program["graph_module"]["graph"], program["graph_module"]["signature"]
    body = {"as_graph": {"name": "body", "graph": copy.deepcopy(graph)}}
    operands = {"as_tensors": [{"name": "p_w"}, {"name": "z"}]}
    wrapper = "higher_order.wrap_with_set_grad_enabled"
    graph["nodes"] += [
        node("z", wrapper, on={"as_bool": False}, body=body, w=tensor("p_w"), x=tensor("y")),
        node("c", "higher_order.cond", pred={"as_bool": True}, yes=body, no=body, operands=operands)
        | {"is_hop_single_tensor_return": False},
        node("n", "aten.mul.Tensor", self=tensor("p_w"), other={"as_float": 0.5}),
    ]
    graph["tensor_values"]["n"] = meta((2, 3))
    graph["outputs"] = [tensor("n"), tensor("c")]
    signature["output_specs"].insert(0, {"parameter_mutation": {"arg": {"name": "n"}, "parameter_name": "w"}})
    return json.loads(json.dumps({k: v for k, v in files(program).items() if k.endswith(".json")}))


def places_in(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places_in(value[key])]]


def count_accepted(archives):
    accepted = 0
    for archive in archives:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ferrule.CompileWarning)
                ferrule.compile(archive).instance().run([rows(3)])
            accepted += 1
        except ferrule.Error as error:
            assert_safe_on_a_terminal(str(error))
    return accepted


def test_the_archive_that_is_damaged_below():
    instance = ferrule.compile(zipped(files() | rich_files())).instance()
    for share in (3, 1.5):
        np.testing.assert_array_equal(instance.run([rows(3)])["output"], rows(3) + share * WEIGHT)


def test_no_damage_to_the_json_crashes():
    chooser = random.Random(0)
    oddities = [None, True, -1, 0, 1, 2**31, 2**63 - 1, -(2**63), 2**64 - 1, 1e300, "", HOSTILE_NAME, [], {}]

    def damaged():
        entries = rich_files()
        places = places_in(entries)[1:]
        holder, key = chooser.choice(places)
        other, other_key = chooser.choice(places)
        text = holder[key] if isinstance(holder[key], str) else ""
        cut = chooser.randrange(len(text) + 1)
        holder[key] = chooser.choice(
            [*chooser.sample(oddities, 2), copy.deepcopy(other[other_key]), text[:cut] + text[cut + 1 :]]
        )
        if chooser.random() < 0.1:
            del holder[key]
        return zipped(files() | entries)

    assert 0 < count_accepted(damaged() for _ in range(600)) < 600


def test_no_damage_to_the_zip_crashes():
    chooser = random.Random(0)
    entries = files(model((3, 2, 3)))
    archives = [zipped(entries), zipped(entries, zipfile.ZIP_DEFLATED), zipped_wide(entries)]

    def damaged():
        archive = bytearray(chooser.choice(archives))
        headers = [at for at in range(len(archive)) if archive.startswith(b"PK", at)]
        at = min(chooser.choice(headers) + chooser.randrange(100), len(archive) - 1)
        archive[at : at + chooser.choice([1, 1, 4])] = chooser.choice(
            [b"\0", b"\xff" * 4, chooser.randbytes(1)]
        )
        return bytes(archive)

    assert 0 < count_accepted(damaged() for _ in range(600)) < 600
