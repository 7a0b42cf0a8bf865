"""The table of PyTorch's operators as a whole, against torch's own and ExecuTorch's."""

import importlib
from collections import defaultdict
from pathlib import Path

import torch
import yaml

import ferrule
from ferrule import _native
from operator_harness import Case, aten, cases_in, normal, varying

LIBRARIES = [
    "torchvision",
    "transformers.integrations.moe",
    "torch.ao.quantization.fx._decomposed",
    "executorch.exir.passes.dim_order_ops_registry",
    "executorch.exir.passes._device_copy_ops_registry",
    "executorch.exir.passes.executorch_prim_ops_registry",
]
for library in LIBRARIES:
    importlib.import_module(library)


def target_of(schema):
    return schema.partition("(")[0]


def name_of(target):
    return target.partition(".")[0]


ROWS = [schema for _, schema in _native.aten_operators()]
TORCH = {target_of(str(schema)): schema for schema in torch._C._jit_get_all_schemas()}

# Functions of Python's, and Ferrule's own operators, which have no schemas in torch.
PLAIN_NAMESPACES = {"_operator", "builtins", "math", "torch", "higher_order", "ferrule"}
# Only ExecuTorch's runtime has these.
RUNTIME_ONLY = {"executorch_prim::floordiv.int", "executorch_prim::mod.int"}


def test_no_overload_has_two_rows():
    targets = [target_of(row) for row in ROWS]
    assert sorted(targets) == sorted(set(targets))


def test_each_schema_is_torchs_own():
    ours = {target_of(row): row for row in ROWS if row.partition("::")[0] not in PLAIN_NAMESPACES}
    assert set(ours) - set(TORCH) == RUNTIME_ONLY
    theirs = {target: str(TORCH[target]).rpartition(" -> ")[0] for target in set(ours) & set(TORCH)}
    assert {target: ours[target] for target in theirs} == theirs


def test_an_overload_in_place_takes_the_arguments_of_the_row_that_serves_it():
    """pow_.Scalar, for one, does not follow pow.Scalar, and so needs a row of its own."""

    def parameters(schema):
        return [(str(a.type), a.name, a.default_value) for a in schema.arguments[1:]]

    rows = {target_of(row) for row in ROWS} & set(TORCH)
    pairs = [(target, "{}_{}{}".format(*target.partition("."))) for target in sorted(rows)]
    served = [(plain, twin) for plain, twin in pairs if twin in TORCH and twin not in rows]
    assert len(served) > 100
    assert [twin for plain, twin in served if parameters(TORCH[plain]) != parameters(TORCH[twin])] == []


def portable_names():
    package = Path(next(iter(importlib.import_module("executorch").__path__)))
    entries = yaml.safe_load((package / "kernels" / "portable" / "functions.yaml").read_text())
    names = {name_of(target_of(entry.get("op") or entry["func"])) for entry in entries}
    return {name if "::" in name else f"aten::{name}" for name in names}


def parts_of_complex(x):
    return aten.view_as_real_copy.default(aten.view_as_complex.default(x))


# An input cannot be complex, so this case takes the name of the operator that it is about.
parts_of_complex.__name__ = "aten::view_as_real_copy"

COPIES = [
    Case(parts_of_complex, varying(normal(3, 2), 0)),
    Case(aten.t_copy.default, normal(2, 3)),
    Case(aten.transpose_copy.int, normal(2, 3, 4), -1, 0),
    Case(aten.unsqueeze_copy.default, normal(2, 3), -2),
]
# Their values are open, so the tests that hold their cases compare distributions, or types and shapes.
UNCERTAIN = {"aten::rand", "aten::randn", "aten::empty", "dim_order_ops::_empty_dim_order"}


def agrees(case):
    try:
        case.check()
    except (AssertionError, ferrule.Error):
        return False
    return True


def test_executorchs_portable_operators_have_cases_that_agree_with_torch():
    cases = defaultdict(list)
    for path in sorted(Path(__file__).parent.glob("test_aten_*.py")):
        for case in cases_in(importlib.import_module(path.stem)):
            cases[name_of(case.target)].append(case)
    portable = portable_names()
    tested = {name for name in portable & set(cases) if name in UNCERTAIN or any(map(agrees, cases[name]))}
    assert len(portable) == 175
    assert sorted(portable - tested) == []
