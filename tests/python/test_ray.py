"""ferrule.ray on a real Ray, which is started once and kept to loopback."""

import asyncio
import json
import os
import pickle
import socket
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import psutil
import pytest
from starlette.requests import Request

import ferrule
from ferrule.ray import Predictor, Replica, deployment
from runner_models import ENCODER, sequence_feeds
from support import AFFINE, affine, assert_agrees, floats, parse_model, run_program, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

LOOPBACK = "127.0.0.1"
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, this has Ray take loopback as its address, and not look for a route to a public one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_SERVE_ENABLE_HA_PROXY": "0",
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    # At Ray's own niceness of 15 a worker starves beside other tests, and Serve kills its slow proxy.
    "RAY_worker_niceness": "0",
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
}


@pytest.fixture(scope="module")
def affine_program():
    return ferrule.compile(parse_model(AFFINE))


@pytest.fixture(scope="module")
def encoder():
    return ferrule.compile(parse_model(ENCODER))


@pytest.fixture(scope="module")
def ray():
    def keep_replicas_to_loopback():
        """Serve has no setting for the gRPC port that each replica opens on every interface."""
        from ray._common import tls_utils

        add_port = tls_utils.add_port_to_grpc_server
        tls_utils.add_port_to_grpc_server = lambda server, at: add_port(
            server, at.replace("[::]", "127.0.0.1")
        )

    assert "ray" not in sys.modules, "Ray reads its environment when it is imported"
    # Under pytest's own folder, the paths of Ray's sockets would be too long.
    with (
        pytest.MonkeyPatch.context() as patch,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
    ):
        # Without this file Ray asks the clouds' metadata servers where it is, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        for name, value in (ENVIRONMENT | {"HOME": home}).items():
            patch.setenv(name, value)
        import ray

        try:
            ray.init(
                address="local",
                num_cpus=4,
                num_gpus=0,
                # With a TPU it would ask a metadata server too.
                resources={"TPU": 0},
                include_dashboard=False,
                object_store_memory=100 << 20,
                log_to_driver=False,
                runtime_env={"worker_process_setup_hook": keep_replicas_to_loopback},
                _node_ip_address=LOOPBACK,
                _temp_dir=home,
            )
            yield ray
        finally:
            ray.shutdown()


@pytest.fixture(scope="module")
def served(ray, encoder):
    """A handle to two replicas, and their URL."""
    from ray import serve

    class Signed(Replica):
        async def signed_run(self, feeds):
            return os.getpid(), type(self.runner).__name__, await self.run(feeds), self.runner.stats()

    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    serve.start(http_options={"host": LOOPBACK, "port": port})
    application = deployment(
        encoder,
        runner_options={"timeout": 0.1},
        replica=Signed,
        num_replicas=2,
        graceful_shutdown_wait_loop_s=0,
    )
    yield serve.run(application), f"http://{LOOPBACK}:{port}/"
    serve.shutdown()


def post(url, body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(
            url, body if isinstance(body, bytes | None) else json.dumps(body).encode(), 60
        ) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.load(error)


def test_ferrule_does_not_import_ray():
    run_program(sys.executable, "-c", "import sys, ferrule.ray; assert 'ray' not in sys.modules")


def test_both_replicas_answer_in_batches(served, encoder):
    handle, _ = served
    instance, latest = encoder.instance(), {}
    requests = [sequence_feeds(1 + seed % 9, seed) for seed in range(100)]

    def both_have_answered():
        responses = [handle.signed_run.remote(feeds) for feeds in requests]
        for feeds, response in zip(requests, responses, strict=True):
            process, runner, outputs, stats = response.result(timeout_s=60)
            assert runner == "PackRunner"
            assert_agrees(outputs, instance.run(feeds))
            latest[process] = stats
        return len(latest) == 2

    # The handle may learn of the second replica a little after the first.
    wait_until(both_have_answered)
    assert all(stats["batches"] < stats["rows"] for stats in latest.values())


def test_a_bad_request_through_a_handle_fails_alone(served, encoder):
    handle, _ = served
    feeds = sequence_feeds(4, 0)
    bad, good = handle.remote({"input_ids": feeds["input_ids"]}), handle.remote(feeds)
    with pytest.raises(ferrule.Error, match='"attention_mask" is missing'):
        bad.result(timeout_s=60)
    assert_agrees(good.result(timeout_s=60), encoder.instance().run(feeds))


def test_http(served, encoder):
    _, url = served
    feeds = sequence_feeds(5, 0)
    inputs = {name: array.tolist() for name, array in feeds.items()}
    status, reply = post(url, {"inputs": inputs})
    assert status == 200
    assert_agrees({"hidden": np.array(reply["outputs"]["hidden"], np.float32)}, encoder.instance().run(feeds))
    assert post(url, None)[0] == 405
    for body, message in [
        (b"{", "JSON"),
        (b"[" * 100_000, "JSON"),
        ([], "must be like"),
        ({"inputs": inputs | {"other": 1}}, 'no input "other"'),
        ({"inputs": inputs | {"input_ids": [[1.5]]}}, "holds floats"),
        ({"inputs": inputs | {"input_ids": [[1], [1, 2]]}}, "differ in length"),
        ({"inputs": inputs | {"input_ids": [[2**63]]}}, "does not fit"),
        ({"inputs": inputs, "index": 4}, "no method"),
    ]:
        status, reply = post(url, body)
        assert (status, message in reply["error"]) == (400, True), reply


def test_map_batches_with_ragged_rows(ray, encoder, tmp_path):
    encoder.save(tmp_path / "m.fer")
    requests = [sequence_feeds(1 + seed % 9, seed) for seed in range(40)]
    items = [{"id": i, "input_ids": feeds["input_ids"][0].tolist()} for i, feeds in enumerate(requests)]
    rows = (
        ray.data.from_items(items, override_num_blocks=4)
        .map_batches(
            Predictor,
            fn_constructor_args=[tmp_path / "m.fer"],
            fn_constructor_kwargs={"keep": ["id"]},
            batch_size=10,
            compute=ray.data.ActorPoolStrategy(size=2),
            num_cpus=0.5,
        )
        .take_all()
    )
    assert sorted(row["id"] for row in rows) == list(range(40))
    for row in rows:
        assert set(row) == {"id", "hidden"}
        assert_agrees({"hidden": row["hidden"][None]}, encoder.instance().run(requests[row["id"]]))


def test_autoscaling_aims_at_full_batches(ray, encoder):
    for options, target in [
        ({"num_replicas": "auto"}, 64),
        ({"autoscaling_config": {"max_replicas": 3}, "max_ongoing_requests": 20}, 10),
    ]:
        bound = deployment(encoder, 2, runner_options={"workers": 3}, **options)._bound_deployment
        assert bound._deployment_config.autoscaling_config.target_ongoing_requests == target
        assert bound.ray_actor_options["num_cpus"] == 6


def test_ray_keeps_to_loopback(served):
    listening = []
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        try:
            connections = process.net_connections("inet")
        except psutil.NoSuchProcess:
            continue
        listening += [each for each in connections if each.status == psutil.CONN_LISTEN]
        # This process may still be connected to where an earlier test downloaded a model from.
        for each in listening if process.pid == os.getpid() else connections:
            for address in filter(None, (each.laddr, each.raddr)):
                assert address.ip.removeprefix("::ffff:") in (LOOPBACK, "::1"), (process, each)
    assert any(served[1].endswith(f":{each.laddr.port}/") for each in listening)


def test_dense_columns(affine_program):
    x = np.random.default_rng(0).standard_normal((50, 3))
    predictor = Predictor(pickle.loads(pickle.dumps(affine_program)), keep=True)
    batch = predictor({"x": x, "label": np.arange(50)})
    assert_agrees(batch, {"x": x, "label": np.arange(50), "y": affine(x.astype(np.float32))})
    assert predictor.runner.stats()["succeeded"] == 1
    assert len(predictor({"x": x[:0]})["y"]) == 0
    with pytest.raises(ferrule.Error, match='no column "x"'):
        predictor({"z": x})


def test_padded_columns_get_the_models_own_values(encoder):
    batch = {
        "input_ids": np.array([[1, 2, 3], [4, 0, 0]]),
        "attention_mask": np.array([[1, 1, 1], [1, 0, 0]]),
    }
    assert_agrees(Predictor(encoder)(batch), encoder.instance().run(batch))


def test_rows_that_would_affect_each_other_run_alone():
    model = "m (float[N, 2] x) => (float[N, 2] y) { sum = ReduceSum(x) y = Add(x, sum) }"
    batch = Predictor(ferrule.compile(parse_model(model)))({"x": floats([1, 2], [3, 4])})
    assert_agrees(batch, {"y": floats([4, 5], [10, 11])})


def test_json_picks_a_fused_model_and_carries_what_is_not_finite():
    negate = "m (float[4] x) => (float[4] y) { y = Neg(x) }"
    replica = Replica(ferrule.compile({"affine": parse_model(AFFINE), "negate": parse_model(negate)}))

    def answer(message):
        async def receive():
            return {"type": "http.request", "body": json.dumps(message).encode()}

        reply = asyncio.run(replica(Request({"type": "http", "method": "POST"}, receive)))
        return reply.status_code, json.loads(reply.body)

    message = {"inputs": {"x": [1, "NaN", "Infinity", "-Infinity"]}}
    assert answer(message | {"index": "negate"}) == (
        200,
        {"outputs": {"y": [-1, "NaN", "-Infinity", "Infinity"]}},
    )
    assert answer(message)[0] == 400
    replica.runner.close()
    assert answer(message | {"index": 1})[0] == 503
