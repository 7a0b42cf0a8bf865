"""Times distilgpt2 decoding one token a call, beside ONNX Runtime and OpenVINO, and checks the tokens."""

import argparse
import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import ferrule
from ferrule._arguments import Model
from ferrule._onnx_peers import OnnxRuntime, OpenVino
from ferrule._peer import Peer, PeerInput
from large_models import decoder_file
from turns import Call, Turns, open_peer

PROMPT = [464, 2068, 7586, 21831, 18045, 625, 262, 16931]
NEW_TOKENS = 24
CALLS = len(PROMPT) + NEW_TOKENS - 1
LAYERS = 6
PARTS = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
STATE = {f"present.{part}": f"past.{part}" for part in PARTS}


class OpenVinoDecoder(OpenVino):
    """The mask grows from call to call, so its shape cannot be fixed."""

    def _load(self, model: Model, threads: int, optimize: bool) -> dict[str, PeerInput]:
        del self._shapes["attention_mask"]
        return super()._load(model, threads, optimize)


PEERS: dict[str, type[Peer]] = {"onnxruntime": OnnxRuntime, "openvino": OpenVinoDecoder}


def feeds(token: int, position: int) -> dict[str, Any]:
    return {"input_ids": np.array([[token]]), "attention_mask": np.ones((1, position + 1), np.int64)}


def decode(reset: Callable[[], object], logits: Callable[[Mapping[str, Any]], Any]) -> list[int]:
    """Greedily. The prompt also goes one token a call."""
    reset()
    tokens = list(PROMPT)
    for position in range(CALLS):
        best = int(logits(feeds(tokens[position], position)).argmax())
        tokens += [best] * (position + 1 >= len(PROMPT))
    return tokens


def decoders(threads: int) -> dict[str, Call]:
    def own(precision: str) -> Call:
        program = ferrule.compile(decoder_file(), state=STATE, dims={"batch": (1, 1)}, precision=precision)
        instance = program.instance(threads=threads)
        return functools.partial(decode, instance.reset, lambda inputs: instance.run(inputs)["logits"])

    def peer(name: str) -> Call:
        engine = open_peer(
            PEERS[name], decoder_file(), feeds(0, 0), threads, state=STATE, dims={"batch": (1, 1)}
        )

        def logits(inputs: Mapping[str, Any]) -> Any:
            engine.feed(inputs)
            return engine.step()[0]

        return functools.partial(decode, engine.reset, logits)

    return {"ferrule": own("fp32"), **{name: peer(name) for name in PEERS}, "ferrule, int8": own("int8")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    all_right = True
    for threads in parser.parse_args().threads:
        calls = decoders(threads)
        is_right = all(calls[name]() == calls["ferrule"]() for name in PEERS)
        turns = Turns(calls, threads=threads)
        for name in calls:
            speed = f", {turns.ratio(name, 'ferrule'):.2f}x as long" if name in PEERS else ""
            print(f"{threads} thread(s), {name}: {turns.milliseconds(name) / CALLS:.2f} ms a token{speed}")
        print("the tokens agree" if is_right else "the tokens DIFFER", flush=True)
        all_right &= is_right
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
