"""Lists each part of the interface as it is now, one entry a line."""

import dataclasses
import dis
import enum
import importlib
import inspect
import os
import pkgutil
import re

import ferrule
from support import BUILD, ROOT, run_command, run_program

HEADERS = ROOT / "include" / "ferrule"
MADE_ONLY_BY_FERRULE = {"AtenProgram", "BackendRep", "CheckReport", "ExportReport", "Program", "Rewriter"}
PROTOCOLS = re.compile(r"__(r?(add|sub|mul|floordiv)|bool|bytes|call|enter|exit|getitem|iter|len)__")


def header_text(pattern):
    """Without comments."""
    text = "".join(path.read_text() for path in sorted(HEADERS.glob(pattern)))
    return re.sub(r"//[^\n]*|/\*.*?\*/", "", text, flags=re.DOTALL)


def exported_symbols():
    """The library, the mangled and the demangled name, and whether it is an inline function."""
    for path in sorted((BUILD / "lib").glob("libferrule_*.so")):
        listings = [
            run_program("nm", "-D", "--defined-only", "--no-sort", *how, path) for how in ([], ["-C"])
        ]
        for raw, readable in zip(*(each.stdout.splitlines() for each in listings), strict=True):
            _, kind, name = readable.split(maxsplit=2)
            yield path.stem.removeprefix("libferrule_"), raw.split()[2], name, kind == "W"


def symbols():
    # Whether an inline function has a symbol is up to the optimiser, and its callers have their own copy.
    return {f"{library} {name}" for library, _, name, is_inline in exported_symbols() if not is_inline}


def _without_names(declaration):
    """A parameter's name is no part of a C interface."""
    return re.sub(r"(?<=[\w*]) \w+(?=[,)])", "", " ".join(declaration.split()))


def c_functions():
    """Each one's declaration, by name."""
    text = re.sub(r"^#.*", "", header_text("*.h"), flags=re.MULTILINE)
    found = re.findall(r"(?<=[;{}])\s*(?:FERRULE_API )?([\w\s*]+\b(ferrule_\w+)\([^;]*\));", text)
    return {name: _without_names(declaration) for declaration, name in found}


def _c_fields(body):
    """The name and the declaration of each field of a struct."""
    for declaration in filter(None, map(_without_names, re.sub(r",\s*(?=\w+;)", "|", body).split(";"))):
        kind, names = declaration.rsplit(" ", 1)
        pointer = re.search(r"\(\*(\w+)\)", declaration)
        if pointer:
            yield pointer[1], declaration
        else:
            yield from ((name.partition("[")[0], f"{kind} {name}") for name in names.split("|"))


def c(folder):
    """Numbers are as a C compiler for a 64-bit machine gives them."""
    text = header_text("*.h")
    numbers = {f"macro {name} =": name for name in re.findall(r"#define (FERRULE_(?!API)\w+) \w", text)}
    for kind, body in re.findall(r"enum (\w+) {(.*?)}", text, re.DOTALL):
        numbers |= {f"enum {kind}: {name} =": name for name in re.findall(r"FERRULE_\w+", body)}
    for kind, body in re.findall(r"struct (\w+) {(.*?)}", text, re.DOTALL):
        for name, declaration in _c_fields(body):
            numbers[f"struct {kind}: {declaration} at"] = f"offsetof(struct {kind}, {name})"
        # One that tells its own size may grow.
        if "struct_size" not in body:
            numbers[f"struct {kind}: size"] = f"sizeof(struct {kind})"
    lines = [f'#include "{path}"' for path in HEADERS.glob("*.h")]
    lines += ["#include <stdio.h>", "int main(void) {"]
    lines += [f'printf("{label} %llu\\n", (unsigned long long){value});' for label, value in numbers.items()]
    (folder / "numbers.c").write_text("\n".join([*lines, "}\n"]))
    compiler = os.environ.get("CC", "cc")
    run_program(compiler, "-std=c99", "-I", HEADERS.parent, folder / "numbers.c", "-o", folder / "numbers")
    return {
        *run_program(folder / "numbers").stdout.splitlines(),
        *(f"function {name}: {declaration}" for name, declaration in c_functions().items()),
        *map(_without_names, re.findall(r"typedef [^;{]*\(\*[^;]*", text)),
    }


def _parameters(function):
    """Annotations are left out: they may be spelled another way, or widened."""
    if native := getattr(function, "__nb_signature__", None):
        return " | ".join(_native_parameters(text) for text, *_ in native)
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _native_parameters(text):
    listed = text[text.index("(") + 1 : text.rindex(") ->")]
    while "[" in listed:
        listed = re.sub(r"\[[^][]*\]", "", listed)
    names = [re.match(r"[\w*/]+", each)[0] + "=..." * ("=" in each) for each in listed.split(", ") if each]
    return f"({', '.join(names)})"


def _is_ours(owner):
    return owner.__module__.partition(".")[0] == "ferrule"


def _entries(path, value):
    if inspect.isclass(value):
        yield from _class_entries(path, value)
    elif isinstance(value, enum.Enum):
        yield f"{path} = {value.value!r}"
    elif callable(value):
        yield path + _parameters(value)
    else:
        yield path + " (settable)" * (isinstance(value, property) and value.fset is not None)


def _class_entries(path, cls):
    bases = ", ".join(base.__name__ for base in cls.__mro__[1:-1])
    yield f"{path}: class" + f" ({bases})" * issubclass(cls, BaseException)
    fields = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    members = {name for owner in filter(_is_ours, cls.__mro__) for name in vars(owner)}
    if inspect.isfunction(cls.__init__) and _is_ours(cls.__init__):
        fields |= {each.argval for each in dis.get_instructions(cls.__init__) if each.opname == "STORE_ATTR"}
        if cls.__name__ not in MADE_ONLY_BY_FERRULE:
            yield path + _parameters(cls)
    for name in cls.__members__ if issubclass(cls, enum.Enum) else fields | members:
        if not name.startswith("_") or PROTOCOLS.fullmatch(name):
            yield from _entries(f"{path}.{name}", None if name in fields else getattr(cls, name))


def python():
    inner = [each.name for each in pkgutil.iter_modules(ferrule.__path__) if not each.name.startswith("_")]
    entries = set()
    for module in ferrule, *(importlib.import_module(f"ferrule.{name}") for name in inner):
        entries.add(module.__name__)
        for name in module.__all__:
            entries.update(_entries(f"{module.__name__}.{name}", getattr(module, name)))
    return entries


def _flags(*verb):
    """Each with a mark if it takes a value, and another if it must be given."""
    text = run_command(*verb, "--help").stdout
    for names, form in re.findall(r"^  (-[-\w,]+)((?: \S+)*)", text, re.MULTILINE):
        takes_value = form.split()[:1] not in ([], ["Excludes:"], ["Needs:"])
        for name in names.split(","):
            yield (
                " ".join(["ferrule", *verb, name])
                + " VALUE" * takes_value
                + " (required)" * ("REQUIRED" in form)
            )


def command():
    listed = run_command("--help").stdout.partition("Verbs:\n")[2].partition("\n\n")[0]
    verbs = re.findall(r"^  (\w+)", listed, re.MULTILINE)
    return {
        *_flags(),
        *(f"ferrule {verb}" for verb in verbs),
        *(flag for verb in verbs for flag in _flags(verb)),
    }
