"""A PackRunner gives each request to an unedited encoder what ONNX Runtime gives it alone."""

import sys

import numpy as np
import pytest

import ferrule
from ferrule._pooling import pooled
from ferrule.runners import PackRunner
from real_models import MINILM, hub_file
from support import ROOT, assert_agrees, available, reference_session, run_program, run_reference

PACKED = [
    "roberta-script-eager",
    "roberta-script-sdpa",
    "roberta-dynamo-23",
    "mpnet-script-eager",
    "distilbert_classifier-script-sdpa",
    "bert_classifier-script-eager",
    "bert_classifier-dynamo",
    "masked_mean-script-sdpa",
    "deberta-script-eager",
    "modernbert-script-sdpa",
    "t5-script-eager",
]
OTHERS = ["gpt2_classifier-script-eager"]
READ_PADDING = ["unmasked_mean-script-eager", "fnet-dynamo"]

LENGTHS = [1, 2, 3, 7, 16, 17, 33, 60, 7]
RIGHT_PADDED = [["11111111", "11100000", "10000000"], ["11110000000000000000"], ["110", "110"]]
IRREGULAR = [["00011111"], ["11011010", "11111111"], ["0111100", "1110000", "0000001"]]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    script = ROOT / "scripts" / "export_encoders.py"
    run_program(sys.executable, script, folder, *PACKED, *OTHERS, *READ_PADDING, timeout=900)
    return folder


class Encoder:
    def __init__(self, path, **options):
        self.program, self.session = ferrule.compile(path, **options), reference_session(path)
        self.method = self.program.summary()["methods"][0]
        self.pad_id = 1 if "roberta" in path.name or "mpnet" in path.name else 0
        self.random = np.random.default_rng(0)

    def request(self, rows):
        mask = np.array([[int(digit) for digit in row] for row in rows])
        ids = self.random.integers(4, 100, mask.shape)
        # Some models look for padding in the ids, so half of those under the mask's zeros are real, and
        # a few of the others are not.
        ids[self.random.random(mask.shape) < np.where(mask, 0.05, 0.5)] = self.pad_id
        types = self.random.integers(0, 2, mask.shape)
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        return {port["name"]: feeds[port["name"]] for port in self.method["inputs"]}

    def alone(self, request):
        outputs = run_reference(self.session, request)
        if pooling := self.method["pooling"]:
            return {"sentence_embedding": pooled(pooling, outputs[pooling["output"]], request)}
        return outputs

    def assert_runs_as_if_alone(self, masks, may_zero_padding=False, **options):
        """Sends the requests in two orders, with time for batches to form, and returns the counts."""
        requests = [self.request(rows) for rows in masks]
        expected = [self.alone(request) for request in requests]
        order = [*range(len(requests)), *self.random.permutation(len(requests))]
        with PackRunner(self.program, timeout=0.05, **options) as runner:
            futures = [runner.submit(requests[index]) for index in order]
            for index, future in zip(order, futures, strict=True):
                got, wanted = future.result(timeout=120), expected[index]
                if may_zero_padding:
                    got, wanted = (valid(each, requests[index]["attention_mask"]) for each in (got, wanted))
                assert_agrees(got, wanted)
        return runner.stats()

    def assert_right(self):
        unpadded = [["1" * length] for length in LENGTHS]
        self.assert_runs_as_if_alone(unpadded + RIGHT_PADDED + IRREGULAR, may_zero_padding=True)
        self.assert_runs_as_if_alone(unpadded + RIGHT_PADDED + IRREGULAR, drop_padding=False)

    def assert_packed(self):
        assert self.method["packable"] and self.method["batching"]["ignores_padding"], self.method["batching"]
        masks = [["1" * length] for length in LENGTHS] + RIGHT_PADDED
        stats = self.assert_runs_as_if_alone(masks, may_zero_padding=True)
        assert stats["packed_batches"] == stats["batches"] < len(masks)
        assert stats["tokens"] == 2 * sum(row.count("1") for rows in masks for row in rows)
        assert stats["padding_tokens"] == 0


def valid(outputs, mask):
    """With zeros under the padding of rows that are ones and then zeros. Other rows must agree everywhere."""
    is_kept = (mask == 1) | (np.diff(mask) > 0).any(axis=1, keepdims=True)
    return {
        name: np.where(is_kept[..., None], value, 0) if value.ndim == 3 else value
        for name, value in outputs.items()
    }


@pytest.mark.parametrize("name", PACKED + OTHERS + READ_PADDING)
def test_neighbours_change_nothing(exports, name):
    Encoder(exports / f"{name}.onnx").assert_right()


@pytest.mark.parametrize("name", PACKED)
def test_common_encoders_compute_no_padding(exports, name):
    Encoder(exports / f"{name}.onnx").assert_packed()


@pytest.mark.parametrize("name", READ_PADDING)
def test_padding_that_is_read_is_kept(exports, name):
    encoder = Encoder(exports / f"{name}.onnx")
    assert not encoder.method["batching"]["ignores_padding"]
    padded = encoder.request(["11100000"])
    trimmed = {key: value[:, :3] for key, value in padded.items()}
    whole, cut = (encoder.alone(feeds)["pooled"] for feeds in (padded, trimmed))
    assert np.abs(whole - cut).max() > 0.1


def test_minilm():
    encoder = Encoder(available(hub_file, MINILM, "onnx/model.onnx"))
    encoder.assert_right()
    encoder.assert_packed()


@pytest.mark.parametrize("pool", ["mean", "cls"])
def test_pooling_keeps_an_encoder_packed(exports, pool):
    encoder = Encoder(exports / "roberta-script-sdpa.onnx", pool=pool, normalize=True)
    encoder.assert_right()
    encoder.assert_packed()


@pytest.mark.parametrize("name", ["roberta-script-sdpa", "bert_classifier-script-eager"])
def test_a_sequence_past_the_table_of_positions_fails_alone(exports, name):
    encoder = Encoder(exports / f"{name}.onnx")
    before, too_long, after = (encoder.request(["1" * length]) for length in (5, 90, 9))
    with PackRunner(encoder.program, timeout=0.05) as runner:
        futures = [runner.submit(request) for request in (before, too_long, after)]
    assert isinstance(futures[1].exception(), ferrule.Error)
    assert_agrees(futures[0].result(), encoder.alone(before))
    assert_agrees(futures[2].result(), encoder.alone(after))
