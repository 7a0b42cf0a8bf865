"""examples/embed.py gives what sentence-transformers gives."""

import json
import sys

import numpy as np
from sentence_transformers import SentenceTransformer

from real_models import MINILM, hub_file
from support import ROOT, assert_agrees, available, run_program

TEXTS = [
    "The kettle is on.",
    "",
    "  Spaces, CAPITALS\tand a literal [SEP] token. ",
    "Где находится вокзал? Größe, déjà vu.",
    "駅はどこですか 🚉 أين المحطة",
    # Past the 128 tokens at which tokenizer.json cuts, and then past the model's 256 and its table's 512.
    " ".join(f"item {number}" for number in range(90)),
    " ".join(f"line {number} of many" for number in range(300)),
    # More requests than the example keeps in flight.
    *(f"{number} apples" for number in range(260)),
]


def test_embeddings_match_sentence_transformers():
    files = [available(hub_file, MINILM, name) for name in ("onnx/model.onnx", "tokenizer.json")]
    expected = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode(TEXTS)
    lines = "".join(f"{text}\n" for text in TEXTS)
    printed = run_program(
        sys.executable, ROOT / "examples" / "embed.py", *files, input=lines, encoding="utf-8"
    )
    got = [json.loads(line) for line in printed.stdout.splitlines()]
    assert_agrees({"vectors": np.array(got, np.float32)}, {"vectors": np.array(expected)}, 1e-5)
