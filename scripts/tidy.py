"""Runs clang-tidy on every file that a build compiles: `tidy.py BUILD_FOLDER [PATH...]`.

Nearly all of clang-tidy's time goes to the headers that each file includes. So files that are compiled alike
are first read as one unit, and only a file that gets a complaint there is read again alone. Vector kernels
are read for one instruction set.
"""

import bisect
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FILES_IN_A_UNIT = 16
EXTRA_FLAGS = [
    "-Wno-error",
    "-Wno-unknown-warning-option",
    "-DHWY_COMPILE_ONLY_STATIC",
    "-DN_AVX2=HWY_NAMESPACE",
    "-DN_AVX3=HWY_NAMESPACE",
]
PRIVATE_SECTION = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)
DEFINED_NAME = re.compile(
    r"^(?!template|TEST|RC_)[\w\[][^(={\n]*?(?<![:\w])(\w+)(?:\[\w*\])*(?:\(| =| ?\{| : )", re.MULTILINE
)


def clang_tidy(file: Path, flags: list[str], *options: str) -> str:
    """Its complaints, if it has any."""
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", *options, str(file), "--"]
    result = subprocess.run(command + flags + EXTRA_FLAGS, capture_output=True, text=True, check=False)
    return "" if result.returncode == 0 else result.stdout + result.stderr


def texts_without_clashes(files: list[Path]) -> list[str]:
    """Renames what a file keeps in an unnamed namespace, where another file defines that name too."""
    texts = [file.read_text() for file in files]
    defined = [set(DEFINED_NAME.findall(text)) for text in texts]
    for index, text in enumerate(texts):
        private = set(DEFINED_NAME.findall("".join(PRIVATE_SECTION.findall(text))))
        for name in private & set().union(*defined[:index], *defined[index + 1 :]) - {"namespace"}:
            text = re.sub(
                rf"(?<![\w./\"])(?<!->)(?<!fb::)(?<!std::){name}\b(?!\.h\b)", f"{name}_{index}", text
            )
        texts[index] = text
    return texts


def lint(files: list[Path], flags: list[str]) -> str:
    if len(files) < 2:
        return "".join(clang_tidy(file, flags) for file in files)
    texts = texts_without_clashes(files)
    with tempfile.TemporaryDirectory() as folder:
        unit = Path(folder) / "unit.cpp"
        unit.write_text("".join(texts))
        includes = [f"-iquote{parent}" for parent in {file.parent for file in files}]
        complaints = clang_tidy(unit, flags + includes, "--checks=-readability-duplicate-include")
    if not complaints:
        return ""
    ends = [sum(text.count("\n") for text in texts[: index + 1]) for index in range(len(texts))]
    lines = re.findall(r"unit\.cpp:(\d+):\d+: error", complaints)
    blamed = {files[bisect.bisect_left(ends, int(line))] for line in lines}
    if not blamed:
        return lint(files[: len(files) // 2], flags) or lint(files[len(files) // 2 :], flags)
    alone = "".join(clang_tidy(file, flags) for file in sorted(blamed))
    return alone + lint([file for file in files if file not in blamed], flags)


def sources_of(compiled: Path) -> list[Path]:
    """The file itself, or those that it includes if CMake wrote it for a unity build."""
    if compiled.parent.name != "Unity":
        return [compiled]
    return [Path(path) for path in re.findall(r'#include "(.*)"', compiled.read_text())]


def units(build: Path, wanted: list[Path]) -> list[tuple[list[Path], list[str]]]:
    alike = defaultdict(set)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = tuple(word for word in words[1 : words.index("-o")] if not word.startswith("-O"))
        for file in sources_of(Path(entry["file"])):
            is_ours = file.is_relative_to(ROOT) and file.relative_to(ROOT).parts[0] not in ("build", ".venv")
            if is_ours and any(file.is_relative_to(path) for path in wanted):
                alike[flags].add(file)
    # A file for another platform is not in the build, so it borrows the flags of one beside it.
    seen = set().union(*alike.values())
    for group in alike.values():
        neighbours = {file for folder in {file.parent for file in group} for file in folder.glob("*.cpp")}
        group |= {file for file in neighbours - seen if any(map(file.is_relative_to, wanted))}
        seen |= group
    result = []
    for flags, group in alike.items():
        files = sorted(group)
        for first in range(0, len(files), FILES_IN_A_UNIT):
            result.append((files[first : first + FILES_IN_A_UNIT], list(flags)))
    return sorted(result, key=lambda unit: -len(unit[0]))


def main() -> int:
    work = units(Path(sys.argv[1]), [Path(path).resolve() for path in sys.argv[2:]] or [ROOT])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        complaints = "".join(pool.map(lambda unit: lint(*unit), work))
    print(f"{complaints}clang-tidy read {sum(len(files) for files, _ in work)} files")
    return 1 if complaints or not work else 0


if __name__ == "__main__":
    sys.exit(main())
