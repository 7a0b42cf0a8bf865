"""Turns lines of text into sentence embeddings, and prints each as a line of JSON.

    embed.py model.onnx tokenizer.json < lines.txt

The model is an unedited export of an encoder, such as onnx/model.onnx of Xenova/all-MiniLM-L6-v2. It needs
the package tokenizers.
"""

import argparse
import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import ferrule
from ferrule.runners import PackRunner

IN_FLIGHT = 256
"""Enough requests to fill the packs, and too few to fill the runner's queue."""


def load_tokenizer(path: str, max_length: int) -> Any:
    with open(path, "rb") as file:
        spec = json.load(file)
    # The file holds the settings that were last used with it. MiniLM's pad and cut every text to 128 tokens.
    spec["padding"] = None
    spec["truncation"] = {"max_length": max_length, "strategy": "LongestFirst", "stride": 0}
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    # Before version 1 of the package, it is ready as it is.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def embed(
    texts: Iterable[str], program: ferrule.Program, tokenizer: Any, threads: int
) -> Iterator[NDArray[Any]]:
    ports = program.summary()["methods"][0]["inputs"]
    pending: deque[Future[dict[str, NDArray[Any]]]] = deque()
    with PackRunner(program, threads=threads) as runner:
        for text in texts:
            tokens = tokenizer.encode(text)
            rows = {
                "input_ids": tokens.ids,
                "attention_mask": tokens.attention_mask,
                "token_type_ids": tokens.type_ids,
            }
            feeds = {port["name"]: np.array([rows[port["name"]]], port["dtype"]) for port in ports}
            pending.append(runner.submit(feeds))
            if len(pending) == IN_FLIGHT:
                yield pending.popleft().result()["sentence_embedding"][0]
        for future in pending:
            yield future.result()["sentence_embedding"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints an embedding for each line of standard input.")
    parser.add_argument("model", help="an encoder in ONNX")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("--pool", choices=["mean", "cls"], default="mean", help="as the model was trained")
    parser.add_argument(
        "--max-length", type=int, default=256, help="max_seq_length in its sentence_bert_config.json (256)"
    )
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()

    tokenizer = load_tokenizer(arguments.tokenizer, arguments.max_length)
    program = ferrule.compile(arguments.model, pool=arguments.pool, normalize=True)
    texts = (line.decode(errors="replace").strip() for line in sys.stdin.buffer)
    for vector in embed(texts, program, tokenizer, arguments.threads):
        print(json.dumps(vector.tolist()))


if __name__ == "__main__":
    try:
        main()
    except (ferrule.Error, OSError) as error:
        sys.exit(f"error: {error}")
