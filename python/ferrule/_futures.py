"""The futures of a runner, and the thread that settles them.

Done-callbacks run on that thread, so a slow one never holds up a worker, and any one may use the runner.
"""

from __future__ import annotations

import atexit
import math
import sys
import threading
from concurrent.futures import Future

from ferrule import _native
from ferrule._arguments import Array

_couriers: set[Courier] = set()


def _is_in_callback() -> bool:
    return isinstance(threading.current_thread(), Courier)


class AnswerFuture(Future[dict[str, Array]]):
    """Cancelling it drops the answer, but the request still runs."""

    def __init__(self, answer: _native.Answer) -> None:
        super().__init__()
        # Two threads may come to settle it, and only one can pop this.
        self._unclaimed = [answer]
        if not answer.post_when_ready(self):
            self._settle()

    def result(self, timeout: float | None = None) -> dict[str, Array]:
        return super().result(self._wait_in_callback(timeout))

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return super().exception(self._wait_in_callback(timeout))

    def _wait_in_callback(self, timeout: float | None) -> float | None:
        """A callback's own thread may be the one that it waits for. Returns the timeout that is left."""
        for answer in self._unclaimed[:]:
            if _is_in_callback() and not self.done():
                if not answer.wait(math.inf if timeout is None else timeout):
                    return 0
                self._settle()
        return timeout

    def _settle(self) -> None:
        try:
            answer = self._unclaimed.pop()
        except IndexError:
            return
        if not self.set_running_or_notify_cancel():
            return
        try:
            outputs = answer.take()
        except Exception as error:
            self.set_exception(error.with_traceback(None))
        else:
            self.set_result(outputs)


class Courier(threading.Thread):
    """It holds only the native runner, so that the Python one can be collected while requests are pending."""

    def __init__(self, runner: _native.Runner) -> None:
        # The interpreter would wait for any other thread before it called the function that ends this one.
        super().__init__(name="ferrule-runner", daemon=True)
        self._runner = runner
        self.start()
        _couriers.add(self)

    def run(self) -> None:
        while self._deliver():
            pass
        self._runner.close(False)
        while self._deliver():
            pass
        _couriers.discard(self)

    def _deliver(self) -> bool:
        future = self._runner.take_future()
        if future is None:
            return False
        try:
            future._settle()
        except BaseException as error:
            # Such as a callback's SystemExit. The other futures still need this thread.
            sys.excepthook(type(error), error, error.__traceback__)
        return True

    def close(self, cancel: bool) -> None:
        try:
            self._runner.close(cancel)
        finally:
            self._runner.end_mail()
        if not _is_in_callback():
            self.join()


@atexit.register
def _close_all() -> None:
    for courier in list(_couriers):
        courier.close(cancel=False)
