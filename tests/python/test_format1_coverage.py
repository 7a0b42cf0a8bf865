"""Whatever the schemas let a file hold, one in tests/format1 does, as `flatc` decodes it."""

import re

import pytest

from fer_reader import FORMAT, XNNPACK_SCHEMA, File, decoded, names_in
from support import ROOT

KINDS = ROOT / "src" / "base" / "kinds.h"
SCHEMAS = [FORMAT / "program.fbs", FORMAT / "kernels.fbs"]

# The fields that hold each enum's numbers.
KIND_FIELDS = {
    "UnaryKind": ["Activation.kind", "unary instruction"],
    "BinaryKind": ["Binary.kind", "binary instruction"],
    "CompareKind": ["Compare.kind"],
    "ReduceKind": ["Reduce.kind"],
    "PoolKind": ["Pool.kind"],
    "PadKind": ["Pad.kind"],
    "ScatterKind": ["Scatter.kind"],
    "CellKind": ["Recurrent.cell"],
    "Direction": ["Recurrent.direction"],
    "ResizeKind": ["Resize.kind"],
    "Rounding": ["Resize.rounding"],
    "Coordinates": ["Resize.coordinates"],
}


def fields_of(schemas):
    """The type of each field, by its table or struct."""
    text = re.sub(r"//.*", "", "".join(schema.read_text() for schema in schemas))
    tables = re.findall(r"(?:table|struct) (\w+) {(.*?)}", text, re.DOTALL)
    return {name: dict(re.findall(r"(\w+): \[?([\w.]+)", body)) for name, body in tables}


FIELDS = fields_of(SCHEMAS)


def tables_in(table, name):
    """A decoded table and all those inside it, each with its type's name."""
    yield name, table
    for field, kind in FIELDS[name].items():
        kind = table.get(f"{field}_type", kind)
        if kind in FIELDS and field in table:
            for each in table[field] if isinstance(table[field], list) else [table[field]]:
                yield from tables_in(each, kind)


class Seen:
    def __init__(self, files):
        self.tables = [each for file in files for each in tables_in(file.program, "Program")]

    def all(self, name):
        return [table for kind, table in self.tables if kind == name]

    def values(self, path):
        if path.endswith(" instruction"):
            is_binary = path.startswith("binary")
            return {each["kind"] for each in self.all("Instruction") if each["is_binary"] == is_binary}
        name, field = path.split(".")
        return {table[field] for table in self.all(name) if field in table}


def assert_covered(wanted, found):
    assert wanted
    missing = sorted(set(wanted) - set(found))
    assert not missing, f"no kept file has {missing}: add one with scripts/make_format_files.py"


@pytest.fixture(scope="module")
def files():
    return [File(path.read_bytes()) for path in (ROOT / "tests" / "format1").glob("*.fer")]


@pytest.fixture(scope="module")
def seen(files):
    """Blobs are left out, so that a kernel counts only where the CPU runs it."""
    return Seen(files)


def test_every_kernel(seen):
    assert_covered(names_in(FORMAT / "kernels.fbs", "Kernel"), seen.values("Step.kernel_type"))


def test_every_field_of_every_table(seen):
    wanted = [f"{name}.{field}" for name, fields in FIELDS.items() for field in fields]
    found = {f"{name}.{field}" for name, table in seen.tables for field in table if table[field] != []}
    assert_covered(wanted, found)


def test_both_values_of_every_flag(seen):
    flags = [f"{name}.{field}" for name in FIELDS for field, kind in FIELDS[name].items() if kind == "bool"]
    found = [(flag, value) for flag in flags for value in seen.values(flag)]
    assert_covered([(flag, value) for flag in flags for value in (False, True)], found)


@pytest.mark.parametrize(
    ("schema", "enum"),
    [(schema, enum) for schema in SCHEMAS for enum in re.findall(r"^enum (\w+)", schema.read_text(), re.M)],
    ids=lambda each: getattr(each, "stem", each),
)
def test_every_value_of_the_schemas_enums(seen, schema, enum):
    paths = [f"{name}.{field}" for name in FIELDS for field, kind in FIELDS[name].items() if kind == enum]
    assert_covered(names_in(schema, enum), set().union(*map(seen.values, paths)))


@pytest.mark.parametrize("enum", re.findall(r"^enum class (\w+)", KINDS.read_text(), re.M))
def test_every_kind_of_operator(seen, enum):
    names = names_in(KINDS, enum)
    assert_covered(names, [names[number] for path in KIND_FIELDS[enum] for number in seen.values(path)])


def test_every_element_type(seen):
    header = (ROOT / "include" / "ferrule" / "types.h").read_text()
    body = re.search(r"enum ferrule_dtype {(.*?)}", header, re.DOTALL)[1]
    names = {int(number): name for name, number in re.findall(r"(\w+) = (\d+)", body)}
    assert_covered(names.values(), [names[number] for number in seen.values("Tensor.dtype")])


def test_every_form_of_narrow_weights(seen):
    wanted = [
        ("Expanded", nibbles, blocks) for nibbles, blocks in ((False, False), (False, True), (True, True))
    ]
    wanted += [("Integers", nibbles, blocks) for _, nibbles, blocks in wanted]
    found = [(each["form"], each["has_nibbles"], each["block"] > 0) for each in seen.all("NarrowConv")]
    assert_covered(wanted, found)


def test_every_way_through_a_plan(seen):
    methods = seen.all("Method")
    segments = [each for method in methods for each in enumerate(method["segments"])]
    ways = {
        "a loop": any(0 <= segment["next"] < index for index, segment in segments),
        "a branch": any(segment["condition"] >= 0 for _, segment in segments),
        "a size from data": any(each["size"] < 0 for each in seen.all("Binding")),
        "a size from a formula": any(each["size"] >= 0 for each in seen.all("Binding")),
        "a commit": any(method["commit"] >= 0 for method in methods),
        "a state that starts from a weight": max(seen.values("State.initial")) >= 0,
        "a state in a delegate": max(seen.values("State.delegate")) >= 0,
        "a delegate's late outputs": max(seen.values("DelegateInfo.late_outputs")) > 0,
        "several methods": any(len(each["methods"]) > 1 for each in seen.all("Program")),
    }
    assert_covered(ways, filter(ways.get, ways))


def test_every_backend(seen):
    backends = {path.parent.name for path in (ROOT / "src" / "backends").glob("*/run")} - {"cpu"}
    assert_covered({*backends, "ferrule::program", "acme::scale"}, seen.values("DelegateInfo.backend"))


def test_every_node_of_xnnpack(files):
    blobs = [
        decoded(XNNPACK_SCHEMA, blob, "--size-prefixed") for file in files for blob in file.blobs("xnnpack")
    ]
    assert_covered(
        names_in(XNNPACK_SCHEMA, "Kind"), [node["kind"] for blob in blobs for node in blob["nodes"]]
    )


def test_every_step_that_vulkan_has_a_shader_for(files):
    seen = Seen(File(blob) for file in files for blob in file.blobs("vulkan"))
    cases = re.findall(r"case (\w+):", (ROOT / "src" / "backends" / "vulkan" / "steps.h").read_text())
    assert_covered(cases, seen.values("Step.kernel_type"))
