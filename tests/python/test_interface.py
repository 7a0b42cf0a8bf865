"""The released interface is pinned in tests/interface, where entries are only ever added."""

import re

import pytest

import interface_lists
from serve.servers import message, serving
from support import ROOT

FOLDER = ROOT / "tests" / "interface"


def pinned(name):
    lines = (FOLDER / name).read_text().splitlines()
    assert lines == sorted(set(lines)), f"keep tests/interface/{name} sorted, with each line once"
    return set(lines)


def assert_pinned(name, found):
    advice = {
        "These were released, so they must stay as they are, but are gone or changed": pinned(name) - found,
        f"These are new. If they are to be kept for ever, add them to tests/interface/{name}": found
        - pinned(name),
    }
    faults = ["\n".join([f"{text}:", *sorted(entries)]) for text, entries in advice.items() if entries]
    if faults:
        pytest.fail("\n\n".join(faults), pytrace=False)


def test_symbols():
    assert_pinned("symbols.txt", interface_lists.symbols())


def test_each_c_function_is_exported_by_one_library():
    exported = [name for _, raw, name, _ in interface_lists.exported_symbols() if not raw.startswith("_Z")]
    assert sorted(exported) == sorted(interface_lists.c_functions())


def test_no_cpp_symbol_is_internal():
    text = interface_lists.header_text("*.hpp")
    classes = "|".join(re.findall(r"class FERRULE_CXX_API (\w+)", text))
    functions = "|".join(map(re.escape, re.findall(r"FERRULE_CXX_API [^(;{]* ([^ (;{]+)\(", text)))
    scope = r"ferrule::(custom::)?"
    public = re.compile(
        rf"(typeinfo|typeinfo name|vtable) for {scope}({classes})$|{scope}({functions}|({classes})::[^:(]+)\("
    )
    names = {name for _, raw, name, _ in interface_lists.exported_symbols() if raw.startswith("_Z")}
    assert names
    assert [name for name in sorted(names) if not public.match(name.replace("[abi:cxx11]", ""))] == []


def test_c(tmp_path):
    assert_pinned("c.txt", interface_lists.c(tmp_path))


def test_python():
    assert_pinned("python.txt", interface_lists.python())


def test_command():
    assert_pinned("command.txt", interface_lists.command())


def test_each_route_answers():
    body = b'{"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1, 2, 3]}]}'
    with serving(ROOT / "tests" / "format1" / "methods.fer", "--method", "first", "--name", "M") as server:
        for route in pinned("routes.txt"):
            request = message(*route.split(), body if route.endswith("/infer") else b"")
            assert server.send(request).status == 200, f"{route} was released, so it must stay"


def test_no_route_is_unlisted():
    """A server cannot be asked for its routes, so they are taken from its source."""
    endings = re.findall(r'== "(/[^"]+)"', (ROOT / "src" / "serve" / "service.cpp").read_text())
    assert endings
    unlisted = [each for each in endings if not any(route.endswith(each) for route in pinned("routes.txt"))]
    assert not unlisted, "add these to tests/interface/routes.txt"
