"""Times int8 beside the peers' int8 and Ferrule's own fp32, and measures what int8 and bf16 cost."""

import argparse
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import ferrule
from large_models import ENCODERS, ROOT, inputs_of, int8_onnx_file, int8_pte_file, onnx_file
from real_models import token_ids
from turns import Call, Turns, open_peer, own_call

LEAST_COSINE = 0.99
SENTENCES = 64


def peer_calls(name: str, threads: int) -> dict[str, Call]:
    inputs = inputs_of(name)
    kinds = {"calibrated": False, "dynamic": True} if name in ENCODERS else {"calibrated": False}
    calls = {
        f"{engine}, {kind}": open_peer(
            engine, int8_onnx_file(name, is_dynamic=is_dynamic), inputs, threads
        ).step
        for engine in ("onnxruntime", "openvino")
        for kind, is_dynamic in kinds.items()
    }
    return calls | {"executorch": open_peer("executorch", int8_pte_file(name), inputs, threads).step}


def own_calls(name: str, threads: int) -> dict[str, Call]:
    inputs = inputs_of(name)
    precisions = ["fp32", "bf16", "int8"] if name in ENCODERS else ["fp32"]
    calls = {each: own_call(onnx_file(name), inputs, threads, precision=each) for each in precisions}
    quantised = int8_onnx_file(name, is_dynamic=name in ENCODERS)
    return calls | {
        "quantised ONNX": own_call(quantised, inputs, threads),
        "quantised .pte": own_call(int8_pte_file(name), inputs, threads),
    }


def least_cosines(name: str) -> Mapping[str, float]:
    """Over sentences of the project's own manual, with the tokens' mean as the embedding."""
    text = " ".join(" ".join(page.read_text().split()) for page in sorted((ROOT / "docs").glob("*.md")))
    sentences = re.findall(r"(?<=\. )[A-Z][A-Za-z ,']{40,}\.", text)
    rows = token_ids(ENCODERS[name], sentences[:: len(sentences) // SENTENCES][:SENTENCES])

    def embeddings(precision: str) -> np.ndarray:
        instance = ferrule.compile(onnx_file(name, has_open_sizes=True), precision=precision).instance()
        means = np.array([instance.run([ids, ids * 0 + 1, ids * 0])["y"][0].mean(0) for ids in rows])
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))

    exact = embeddings("fp32")
    return {each: float((embeddings(each) * exact).sum(1).min()) for each in ("bf16", "int8")}


def output_error(path: Path, name: str) -> float:
    return ferrule.check(path, inputs=inputs_of(name), calls=1, tolerance=1).error


def measure(name: str, threads: int) -> bool:
    """Prints the model's table. Returns whether its embeddings hold."""
    ours, peers = own_calls(name, threads), peer_calls(name, threads)
    turns = Turns(ours | peers, threads=threads)
    fastest = min(peers, key=turns.milliseconds)
    cosines = least_cosines(name) if name in ENCODERS else {}
    print(f"\n{name:<28}{'time':>11}{'/ own fp32':>12}{'/ fastest peer':>16}{'least cosine':>14}")
    for each in ours:
        cosine = f"{cosines[each]:.4f}" if each in cosines else ""
        speeds = f"{turns.ratio('fp32', each):>11.2f}x{turns.ratio(fastest, each):>15.2f}x"
        print(f"{'ferrule, ' + each:<28}{turns.milliseconds(each):>8.2f} ms{speeds}{cosine:>14}".rstrip())
    for each in peers:
        print(f"{each:<28}{turns.milliseconds(each):>8.2f} ms")
    error = output_error(int8_onnx_file(name, is_dynamic=name in ENCODERS), name)
    print(f"the quantised ONNX model differs from ONNX Runtime by {error:.1e}", flush=True)
    return all(cosine >= LEAST_COSINE for cosine in cosines.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*ENCODERS, "mobilenet_v2"], metavar="NAME")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    results = [measure(name, arguments.threads) for name in arguments.names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
