"""Ferrule on Ray: a deployment for Ray Serve, and a callable for Ray Data's `map_batches`.

>>> handle = serve.run(ferrule.ray.deployment(program, num_replicas=2))
>>> dataset.map_batches(ferrule.ray.Predictor, fn_constructor_args=[program], compute=ActorPoolStrategy())
"""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ferrule import _native
from ferrule._arguments import Array, as_dtype, as_int, as_names, quoted
from ferrule._columns import Port, as_column, as_input, from_json, to_json
from ferrule._native import Error, QueueFullError, RunnerClosedError
from ferrule._program import Program, load
from ferrule.runners import (
    FusionRunner,
    HostConcatRunner,
    LightRunner,
    ModelRunner,
    PackRunner,
    Runner,
    _Feeds,
    _ProgramSource,
)

if TYPE_CHECKING:
    from ray.serve import Application
    from starlette.requests import Request
    from starlette.responses import Response

__all__ = ["Predictor", "Replica", "deployment"]

# Ray's own defaults, 5 and 2, would leave every batch nearly empty.
_MAX_ONGOING_REQUESTS = 256
_TARGET_ONGOING_REQUESTS = 64
_MAX_BODY_BYTES = 64 << 20
_NO_LIMIT = 2**62


def _suited_runner(program: Program, threads: int, options: Mapping[str, Any]) -> Runner:
    method = program._method_index(options.get("method", 0))
    if _native.suited_runner(program._native, method) != "pack":
        return ModelRunner(program, threads, **options)
    # Nobody asked for a PackRunner, so its zeros at padded positions must not show.
    shows_padding = any("length_axis" in port for port in program.summary()["methods"][method]["outputs"])
    return PackRunner(program, threads, **{"drop_padding": not shows_padding, **options})


class Replica:
    """What each replica of a `deployment` runs. A subclass can add steps before and after the model."""

    def __init__(
        self, program: _ProgramSource, threads: int = 1, *, runner: type[Runner] | None = None, **options: Any
    ) -> None:
        program = program if isinstance(program, Program) else load(program)
        if runner is None and len(program.methods) > 1 and "method" not in options:
            runner = FusionRunner
        self.runner = (
            runner(program, threads, **options) if runner else _suited_runner(program, threads, options)
        )
        self._method = program._method_index(options.get("method", 0))
        self._inputs: list[list[Port]] = [each["inputs"] for each in program.summary()["methods"]]

    async def run(self, feeds: _Feeds, index: int | str | None = None) -> dict[str, Array]:
        if isinstance(self.runner, LightRunner | HostConcatRunner):
            # These run on the calling thread, which must not be the event loop's.
            return await asyncio.to_thread(self.runner.run, feeds, index=index)
        return await asyncio.wrap_future(self.runner.submit(feeds, index=index))

    async def stats(self) -> dict[str, int]:
        """Of the one replica that gets this call."""
        return self.runner.stats()

    async def __call__(self, request: Request | _Feeds, index: int | str | None = None) -> Any:
        """Takes arrays from a handle, or a request from Serve's HTTP proxy."""
        if not hasattr(request, "stream"):
            return await self.run(request, index)
        return await self._answer_http(request)  # type: ignore[arg-type]

    async def _answer_http(self, request: Request) -> Response:
        from starlette.responses import Response

        def reply(status: int, content: object) -> Response:
            return Response(json.dumps(content), status, media_type="application/json")

        if request.method != "POST":
            return reply(405, {"error": "send the inputs in a POST"})
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_BODY_BYTES:
                return reply(413, {"error": f"the body is over {_MAX_BODY_BYTES >> 20} MiB"})
        try:
            outputs = await self.run(*self._parse(body))
        except Error as error:
            is_busy = isinstance(error, QueueFullError | RunnerClosedError)
            return reply(503 if is_busy else 400, {"error": str(error)})
        return reply(200, {"outputs": {name: to_json(array) for name, array in outputs.items()}})

    def _parse(self, body: bytearray) -> tuple[dict[str, Array], int | None]:
        try:
            message = json.loads(body)
            inputs = message.get("inputs") if isinstance(message, dict) else None
            if not isinstance(inputs, dict):
                raise Error('the body must be like {"inputs": {"x": [[1, 2]]}}')
            values = {name: from_json(value) for name, value in inputs.items()}
        except (ValueError, RecursionError) as error:
            raise Error(f"the body cannot be read as JSON: {error}") from None
        program, index = self.runner.program, message.get("index")
        if index is None and isinstance(self.runner, FusionRunner) and len(program.methods) > 1:
            raise Error(f'the body needs an "index": one of {", ".join(map(quoted, program.methods))}')
        index = None if index is None else program._method_index(index)
        dtypes = {
            port["name"]: port["dtype"] for port in self._inputs[self._method if index is None else index]
        }
        if unknown := [name for name in values if name not in dtypes]:
            raise Error(
                f"the model has no input {quoted(unknown[0])}; it has: {', '.join(map(quoted, dtypes))}"
            )
        return {name: as_input(value, name, dtypes[name]) for name, value in values.items()}, index


def deployment(
    program: _ProgramSource,
    threads: int = 1,
    *,
    runner: type[Runner] | None = None,
    runner_options: Mapping[str, Any] | None = None,
    replica: type[Replica] = Replica,
    **options: Any,
) -> Application:
    """An application for `serve.run`.

    Args:
        program: A program or its bytes, which Ray sends to each replica, or a path that each can read.
        threads: For each call of the model.
        runner: One of `ferrule.runners`' classes. By default the one that suits the program.
        runner_options: Its keywords.
        replica: A subclass of `Replica`.
        options: Those of `serve.deployment`, such as `num_replicas`.
    """
    try:
        from ray import serve
    except ImportError as error:
        raise Error(f"a deployment needs Ray Serve ({error}): pip install 'ray[serve]'") from error

    runner_options = dict(runner_options or {})
    cores = as_int(threads, "threads", least=1) * as_int(runner_options.get("workers", 1), "workers", least=1)
    options["ray_actor_options"] = {"num_cpus": cores, **(options.get("ray_actor_options") or {})}
    most = options.setdefault("max_ongoing_requests", _MAX_ONGOING_REQUESTS)
    scaling = options.get("autoscaling_config")
    if isinstance(scaling, dict) or (scaling is None and options.get("num_replicas") == "auto"):
        target = min(_TARGET_ONGOING_REQUESTS, most / 2)
        options["autoscaling_config"] = {"target_ongoing_requests": target, **(scaling or {})}
    if isinstance(program, str | os.PathLike) and os.path.exists(program):
        # A replica starts in another folder.
        program = os.path.abspath(program)
    application: Application = serve.deployment(**options)(replica).bind(
        program, threads, runner=runner, **runner_options
    )
    return application


class Predictor:
    """Runs a program on each row of a batch. Columns feed the inputs of their names, and outputs are columns.

    Args:
        program: A program, or the path or the bytes of a .fer file.
        threads: For each call of the model.
        keep: The batch's columns to pass on, or True for all. An output replaces a column of its name.
        options: The keywords of a runner.
    """

    def __init__(
        self,
        program: _ProgramSource,
        threads: int = 1,
        *,
        keep: bool | str | Sequence[str] = False,
        **options: Any,
    ) -> None:
        program = program if isinstance(program, Program) else load(program)
        method = options.get("method", 0)
        # A batch is in memory already, so there is nothing for a bound on the queue to save.
        options = {"max_queue": _NO_LIMIT, "max_queue_bytes": _NO_LIMIT} | options
        self.runner = _suited_runner(program, threads, options)
        summary = program.summary()["methods"][program._method_index(method)]
        self._inputs: list[Port] = summary["inputs"]
        self._outputs: list[Port] = summary["outputs"]
        self._mask: str | None = summary["batching"]["mask"]
        self._takes_columns = summary["batchable"] and all(
            port.get("batch_axis") == 0 for port in self._inputs + self._outputs
        )
        self._keep = None if keep is True else as_names(keep or None, "keep")

    def __call__(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        keep = list(batch) if self._keep is None else self._keep
        ports = [port for port in self._inputs if port["name"] != self._mask or self._mask in batch]
        if missing := [name for name in [*(port["name"] for port in ports), *keep] if name not in batch]:
            raise Error(
                f"there is no column {quoted(missing[0])}; there are: {', '.join(map(quoted, batch))}"
            )
        columns = [np.asarray(batch[port["name"]]) for port in ports]
        count = len(next(iter(batch.values()), ()))
        if count == 0:
            outputs = {port["name"]: np.empty(0, as_dtype(port["dtype"])) for port in self._outputs}
        elif self._takes_columns and all(
            column.dtype != object and column.ndim == len(port["shape"])
            for port, column in zip(ports, columns, strict=True)
        ):
            outputs = self.runner.run(self._feeds(ports, columns, is_row=False))
        else:
            outputs = self._run_rows(ports, columns, count)
        return {name: batch[name] for name in keep} | outputs

    def _feeds(self, ports: list[Port], values: Sequence[Any], is_row: bool) -> dict[str, Array]:
        feeds = {}
        for port, value in zip(ports, values, strict=True):
            array = as_input(value, port["name"], port["dtype"])
            lacks_axis = is_row and array.ndim == len(port["shape"]) - 1
            feeds[port["name"]] = np.expand_dims(array, port.get("batch_axis", 0)) if lacks_axis else array
        sequences = [feeds[port["name"]] for port in ports if "length_axis" in port]
        for port in self._inputs:
            if port["name"] not in feeds and sequences:
                feeds[port["name"]] = np.ones(sequences[0].shape[:2], as_dtype(port["dtype"]))
        return feeds

    def _run_rows(self, ports: list[Port], columns: list[Array], count: int) -> dict[str, Array]:
        rows = [[column[number] for column in columns] for number in range(count)]
        has_added_axis = any(
            np.ndim(value) == len(port["shape"]) - 1 for port, value in zip(ports, rows[0], strict=True)
        )
        futures = [self.runner.submit(self._feeds(ports, row, is_row=True)) for row in rows]
        answers = [future.result() for future in futures]
        outputs = {}
        for port in self._outputs:
            arrays, axis = [answer[port["name"]] for answer in answers], port.get("batch_axis", 0)
            if has_added_axis and self._is_row_axis(port, axis):
                arrays = [array.squeeze(axis) for array in arrays]
            outputs[port["name"]] = as_column(arrays)
        return outputs

    def _is_row_axis(self, output: Port, axis: int) -> bool:
        """It is told from the signature, so that a column has the same rank in every batch."""
        if "batch_axis" in output:
            return True
        first_sizes = [1, *(port["shape"][0] for port in self._inputs if port["shape"])]
        return bool(output["shape"]) and output["shape"][axis] in first_sizes
