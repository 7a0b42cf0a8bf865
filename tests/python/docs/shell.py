"""Runs the manual's commands in the current folder, and keeps the servers that they start."""

import contextlib
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from support import command_path, run_program

SERVER = re.compile(r"^(ferrule (?:serve|worker) .*)\n", re.MULTILINE)
LISTENING = ("listening on http://127.0.0.1:", "listening on tcp:127.0.0.1:", "listening on unix:")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Shell(contextlib.ExitStack):
    """Its one liberty is that a free port stands for 8000, which another program may hold."""

    def __init__(self):
        super().__init__()
        self.port = free_port()
        folders = [Path(sys.executable).parent, command_path().parent, os.environ["PATH"]]
        self.environment = {"PATH": os.pathsep.join(map(str, folders)), "no_proxy": "127.0.0.1"}

    def with_own_port(self, text):
        return text.replace("localhost:8000", f"127.0.0.1:{self.port}")

    def shell(self, script):
        """A server that the script starts is waited for, and lasts as long as the shell."""
        printed = ""
        for number, part in enumerate(SERVER.split(self.with_own_port(script).replace("\\\n", ""))):
            if number % 2:
                self.start(*(word for word in shlex.split(part, comments=True)[1:] if word != "&"))
            elif part.strip():
                # The shell would go on after a failure on the left of a list, or in the background.
                assert not re.search(r"&&|\|\||&\s*(#|$)", part, re.MULTILINE), part
                settings = {"environment": self.environment, "stdin": subprocess.DEVNULL}
                printed += run_program("bash", "-euxo", "pipefail", "-c", part, **settings).stdout
        return printed

    def start(self, verb, *arguments):
        assert not any(re.match(r"--host|tcp:(?!127\.0\.0\.1:)", word) for word in arguments), "loopback only"
        port = ["--port", str(self.port)] if verb == "serve" else []
        self.enter_context(self._listening([command_path(), verb, *arguments, *port]))

    @contextlib.contextmanager
    def _listening(self, command):
        with tempfile.NamedTemporaryFile("w") as log:
            settings = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
            with subprocess.Popen(command, env=os.environ | self.environment, **settings) as process:
                try:
                    assert process.stdout.readline().startswith(LISTENING), Path(log.name).read_text()
                    yield
                finally:
                    process.terminate()
            assert process.returncode == 0, Path(log.name).read_text()
