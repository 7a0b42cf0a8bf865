"""Runners serve many callers from one program, and give each request the answer that it would get alone.

>>> with ferrule.runners.ModelRunner(program) as runner:
...     outputs = runner.run({"x": x})
...     future = runner.submit({"x": x})
"""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, TypeAlias, TypeVar

from ferrule import _native
from ferrule._arguments import Array, DelegateSettings, Path, as_amount, as_delegate_settings, as_int
from ferrule._futures import AnswerFuture, Courier
from ferrule._native import Error, QueueFullError, RunnerClosedError, RunnerSequence
from ferrule._program import Program, load

__all__ = [
    "FusionRunner",
    "HostConcatRunner",
    "LightRunner",
    "ModelRunner",
    "PackRunner",
    "QueueFullError",
    "Runner",
    "RunnerClosedError",
    "RunnerSequence",
]

_Feeds: TypeAlias = Mapping[str, Any] | Sequence[Any]
_ProgramSource: TypeAlias = Program | Path | bytes | bytearray | memoryview

_Runner = TypeVar("_Runner", bound="Runner")
# A clock that counts nanoseconds must be able to add it.
_LONGEST_TIMEOUT = 1e9


@dataclass(frozen=True)
class _Settings:
    """0 leaves a limit to the runner."""

    method: int
    threads: int
    workers: int
    max_queue: int
    max_queue_bytes: int
    max_batch: int
    timeout_us: int
    max_tokens: int
    drop_padding: bool
    keep_denormals: bool
    delegates: DelegateSettings


def _as_limit(value: object, what: str) -> int:
    return 0 if value is None else as_int(value, what, least=1)


class Runner:
    """What the five runners have in common. Any thread may call any method."""

    _kind: ClassVar[str] = ""

    def __init__(
        self,
        program: _ProgramSource,
        threads: int = 1,
        *,
        method: int | str = 0,
        workers: int = 1,
        max_queue: int | None = None,
        max_queue_bytes: int | None = None,
        max_batch: int | None = None,
        timeout: float = 0,
        max_tokens: int | None = None,
        drop_padding: bool = True,
        remote: str | None = None,
        token: str | None = None,
        delegate_timeout: float | None = None,
        device: int | str | None = None,
        keep_denormals: bool = False,
    ) -> None:
        """Starts a runner.

        Args:
            program: A program, or the path or the bytes of a .fer file.
            threads: For each call of the model.
            method: Its index or name.
            workers: How many calls of the model run at once.
            max_queue: How many requests may wait, by default 4096. One more fails with QueueFullError.
            max_queue_bytes: The same for their inputs, by default 256 MiB.
            max_batch: The most rows or sequences in one call.
            timeout: How many seconds a batch that is not full may wait for more requests.
            max_tokens: For a PackRunner, the most positions in one call.
            drop_padding: For a PackRunner, leaves out a caller's own padding where that is safe.
            remote: With `token`, `device` and `keep_denormals`, as in `Program.instance`.
            delegate_timeout: What `Program.instance` calls `timeout`.
        """
        if not self._kind:
            raise Error("Runner is only the base of the runners: make a ModelRunner, or one of the others")
        self.program = program if isinstance(program, Program) else load(program)
        settings = _Settings(
            method=self.program._method_index(method),
            threads=as_int(threads, "threads", least=1),
            workers=as_int(workers, "workers", least=1),
            max_queue=_as_limit(max_queue, "max_queue"),
            max_queue_bytes=_as_limit(max_queue_bytes, "max_queue_bytes"),
            max_batch=_as_limit(max_batch, "max_batch"),
            timeout_us=math.ceil(min(as_amount(timeout, "timeout"), _LONGEST_TIMEOUT) * 1e6),
            max_tokens=_as_limit(max_tokens, "max_tokens"),
            drop_padding=bool(drop_padding),
            keep_denormals=bool(keep_denormals),
            delegates=as_delegate_settings(
                remote=remote, token=token, timeout=delegate_timeout, device=device
            ),
        )
        self._native = _native.Runner(self.program._native, self._kind, settings)
        self._courier = Courier(self._native)
        # It may run on any thread, within any code, so it waits for nothing: the courier does the closing.
        weakref.finalize(self, self._native.end_mail)

    def run(
        self, feeds: _Feeds, *, index: int | str | None = None, sequence: RunnerSequence | None = None
    ) -> dict[str, Array]:
        """Waits for the outputs. `feeds` is as for `Instance.run`, and `index` picks a fused model."""
        method = self._checked_index(index, sequence)
        # Only the main thread gets signals, so the others can wait in a way that none ends.
        if (
            self._kind in ("light", "host-concat")
            or threading.current_thread() is not threading.main_thread()
        ):
            return self._native.run(feeds, method, sequence)
        return self._native.submit(feeds, method, sequence).take()

    def submit(
        self, feeds: _Feeds, *, index: int | str | None = None, sequence: RunnerSequence | None = None
    ) -> Future[dict[str, Array]]:
        """Like `run`, but the outputs, or any failure, come through a future. The arrays are free at once."""
        try:
            answer = self._native.submit(feeds, self._checked_index(index, sequence), sequence)
        except Exception as error:
            failed: Future[dict[str, Array]] = Future()
            failed.set_exception(error.with_traceback(None))
            return failed
        return AnswerFuture(answer)

    def sequence(self, index: int | str | None = None) -> RunnerSequence:
        """A new state. Requests that pass it run in order, each from the state that the one before left."""
        return self._native.new_sequence(self._checked_index(index, None) or 0)

    def stats(self) -> dict[str, int]:
        """Counts of requests, batches, rows and tokens since it started."""
        return self._native.stats()

    def close(self, cancel: bool = False) -> None:
        """Refuses later requests, and settles the earlier ones. With `cancel`, those that wait do not run."""
        self._courier.close(bool(cancel))

    def _checked_index(self, index: int | str | None, sequence: object) -> int | None:
        if sequence is not None and not isinstance(sequence, RunnerSequence):
            raise Error(
                f"sequence must come from the runner's sequence(), but is a {type(sequence).__name__}"
            )
        if index is None:
            return None
        if self._kind != "fusion":
            raise Error("only a FusionRunner takes an index: give the others method= when you make them")
        return self.program._method_index(index)

    def __enter__(self: _Runner) -> _Runner:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(cancel=kind is KeyboardInterrupt)

    def __reduce__(self) -> NoReturn:
        raise Error("a runner cannot be pickled: send its program, and make a runner where that arrives")


class LightRunner(Runner):
    """The direct path, with no queue: a request runs on the calling thread, also in `submit`."""

    _kind = "light"


class ModelRunner(Runner):
    """A queue before a pool of instances. It merges and splits requests along the batch axis."""

    _kind = "model"


class HostConcatRunner(Runner):
    """For many small inputs: it writes them into one buffer, which reaches a delegate in one transfer."""

    _kind = "host-concat"


class FusionRunner(Runner):
    """Runs any method: the one that `index=`, a feed named "index", or names such as "graph1/X" pick."""

    _kind = "fusion"


class PackRunner(Runner):
    """Runs sequences of different lengths together, with no padding."""

    _kind = "pack"
