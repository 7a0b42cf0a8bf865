"""Workers on this machine, for a program that needs one and was given no address."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ferrule import _native
from ferrule._native import Error
from ferrule._program import Program

LONGEST_FOLDER = 60
"""A socket's path has room for about 100 bytes."""


def remote_depth(program: Program, method: int | str = 0) -> int:
    """How many workers in a row the method needs: 0 without `remote`, 2 for remote:remote:xnnpack."""
    return _native.remote_depth(program._native, program._method_index(method))


def _commands() -> Iterator[Path]:
    package = Path(_native.__file__).parent
    if (package.parents[1] / "CMakeCache.txt").is_file():
        yield package.parents[1] / "bin" / "ferrule"
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        files = importlib.metadata.files("ferrule") or []
        yield from (Path(file.locate()) for file in files if file.name == "ferrule")
    if on_path := shutil.which("ferrule"):
        yield Path(on_path)


def find_command() -> Path:
    """The program `ferrule` that belongs to this package: in its build tree, or where pip put it."""
    for path in _commands():
        if path.is_file() and os.access(path, os.X_OK):
            return path
    raise Error("a local worker needs the program `ferrule`, which was not found: give a worker's address")


def _private_address() -> str:
    folder = tempfile.gettempdir()
    folder = folder if len(os.fsencode(folder)) <= LONGEST_FOLDER else "/tmp"
    return f"unix:{folder}/ferrule-{secrets.token_hex(8)}.sock"


@contextlib.contextmanager
def _running(arguments: list[str]) -> Iterator[None]:
    # The socket's mode keeps others out, and a token meant for another worker would keep our own client out.
    environment = {name: value for name, value in os.environ.items() if name != "FERRULE_TOKEN"}
    # It ends when its standard input does, and so with this process, however that ends.
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
    ) as process:
        try:
            if process.stdout is None or not process.stdout.readline():
                raise Error("a local worker could not start")
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def local_worker(depth: int = 1, *, threads: int = 1, device: int | str | None = None) -> Iterator[str]:
    """Runs a chain of workers, each with the next as its --remote, and gives the address of the first."""
    with contextlib.ExitStack() as stack:
        address = ""
        for _ in range(depth):
            flags = [f"--remote={address}"] if address else []
            flags += [f"--device={device}"] if device is not None else []
            address = _private_address()
            command = [
                str(find_command()),
                "worker",
                "--local",
                f"--listen={address}",
                f"--threads={threads}",
            ]
            stack.enter_context(_running(command + flags))
        yield address
