"""ExecuTorch's Python package."""

from __future__ import annotations

import contextlib
import importlib.metadata
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

from ferrule._peer import import_engine


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The package, and those that it uses, log and draw progress bars as they go."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            with contextlib.redirect_stderr(io.StringIO()):
                yield
    finally:
        logging.disable(before)


def runtime(threads: int | None = None) -> Any:
    """Its threads are the whole process's."""
    import_engine("executorch")
    import_engine("torch")
    bindings = import_engine("executorch.extension.pybindings.portable_lib")
    if threads is not None and bindings._threadpool_get_thread_count() != threads:
        bindings._unsafe_reset_threadpool(threads)
    return bindings


def version() -> str:
    return importlib.metadata.version("executorch").partition("+")[0]


def lowered(program: Any, partitioner: Any) -> Any:
    """What its exporter makes of an ExportedProgram, with the buffers' initial values."""
    exir = import_engine("executorch.exir")
    keep_buffers = import_engine("executorch.exir.passes.init_mutable_pass").InitializedMutableBufferPass(
        [""]
    )
    edge = exir.to_edge_transform_and_lower(
        program, partitioner=[partitioner], compile_config=exir.EdgeCompileConfig(_check_ir_validity=False)
    )
    return edge.to_executorch(exir.ExecutorchBackendConfig(passes=[keep_buffers]))


def method_in(data: bytes, name: str) -> Any:
    """The file's own record of a method, as the package reads it."""
    with quietly():
        read = import_engine("executorch.exir._serialize._program").deserialize_pte_binary(data)
    return next(each for each in getattr(read, "program", read).execution_plan if each.name == name)
