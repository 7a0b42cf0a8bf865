"""Real `ferrule worker` processes for tests, and a serial cable between two pseudo-terminals."""

import contextlib
import os
import pty
import select
import subprocess
import tempfile
import threading
import tty
from dataclasses import dataclass
from pathlib import Path

from support import command_path


@dataclass
class Worker:
    address: str
    process: subprocess.Popen
    log_path: Path

    def log(self):
        return self.log_path.read_text()

    def client_processes(self):
        """The ids of the processes that serve its clients."""
        ids = []
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                if f"\nPPid:\t{self.process.pid}\n" in status.read_text():
                    ids.append(int(status.parent.name))
        return ids


@contextlib.contextmanager
def worker(*flags, listen=None, environment=None):
    """Runs `ferrule worker` with the flags, by default on a Unix socket, and gives it once it listens."""
    # A socket's path is too short for pytest's folders.
    with tempfile.TemporaryDirectory(prefix="ferrule-") as folder, open(f"{folder}/log", "w") as log:
        arguments = [
            command_path(),
            "worker",
            "--listen",
            listen or f"unix:{folder}/socket",
            *map(str, flags),
        ]
        settings = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
        # Tests of its timeouts need loops that do not end.
        environment = os.environ | {"FERRULE_LIMITS": "loop_trips=none"} | (environment or {})
        with subprocess.Popen(arguments, env=environment, **settings) as process:
            try:
                line = process.stdout.readline()
                assert line.startswith("listening on "), Path(log.name).read_text()
                yield Worker(line.removeprefix("listening on ").strip(), process, Path(log.name))
            finally:
                process.terminate()


@contextlib.contextmanager
def worker_chain(depth, *flags):
    """Workers in a row, each with the next as its --remote. Gives the first."""
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(worker(*flags))
        for _ in range(depth - 1):
            first = stack.enter_context(worker(*flags, "--remote", first.address))
        yield first


class Cable:
    """Joins two pseudo-terminals. `to_worker` and `to_client` may be replaced, to change what passes."""

    def __init__(self):
        (self._client, client_end), (self._worker, worker_end) = pty.openpty(), pty.openpty()
        self.client_address, self.worker_address = (
            f"serial:{os.ttyname(e)}" for e in (client_end, worker_end)
        )
        self.to_worker = self.to_client = lambda data: data
        self.bytes_to_worker = 0
        # Held open, the ends outlast those who use them, as a real line does.
        self._ends = client_end, worker_end
        for end in self._ends:
            tty.setraw(end)
        for side in self._client, self._worker:
            os.set_blocking(side, False)
        self._is_done = False
        self._thread = threading.Thread(target=self._relay)

    def send_to_worker(self, data):
        self._write(self._worker, data)

    def send_to_client(self, data):
        self._write(self._client, data)

    def _write(self, side, data):
        while data and not self._is_done:
            if select.select([], [side], [], 0.02)[1]:
                with contextlib.suppress(BlockingIOError):
                    data = data[os.write(side, data) :]

    def _relay(self):
        while not self._is_done:
            for side in select.select([self._client, self._worker], [], [], 0.02)[0]:
                data = os.read(side, 65536)
                if side == self._client:
                    self.bytes_to_worker += len(data)
                    self.send_to_worker(self.to_worker(data))
                else:
                    self.send_to_client(self.to_client(data))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_done = True
        self._thread.join()
        for descriptor in (self._client, self._worker, *self._ends):
            os.close(descriptor)
