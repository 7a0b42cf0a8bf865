"""The real models that the benchmark, the demo and the tests use. None of them is part of the project."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FOLDER_MODELS = ["silero_vad", "nam_lstm", "gtcrn", "yunet", "yolox_nano", "mnist_cntk", "mnist_dynamo_ext"]
MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_VOCABULARY = 30522


class UnavailableError(Exception):
    """Says why a model cannot be had."""


@dataclass(frozen=True)
class Case:
    path: Path
    ports: dict[str, dict[str, Any]]
    """By input: `shape`, `dtype`, and a fixed `value` or a `range` of noise."""
    state: dict[str, str] = field(default_factory=dict)
    tolerance: float = 1e-4

    @property
    def shapes(self) -> dict[str, list[int]]:
        return {name: port["shape"] for name, port in self.ports.items()}

    def without_state(self, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """What is left for a call where the instance keeps the state."""
        return {name: x for name, x in inputs.items() if name not in self.state.values()}

    def inputs(self, rng: np.random.Generator) -> dict[str, NDArray[Any]]:
        """One call's inputs, with the state where it starts."""
        arrays = {}
        for name, port in self.ports.items():
            low, high = port.get("range", (0, 0))
            value = port["value"] if "value" in port else rng.uniform(low, high, port["shape"])
            arrays[name] = np.broadcast_to(value, port["shape"]).astype(port["dtype"], order="C")
        return arrays


def folder_case(name: str) -> Case:
    """A model in the folder that FERRULE_MODELS names, which has a subfolder with a case.json for each."""
    if not os.environ.get("FERRULE_MODELS"):
        raise UnavailableError("FERRULE_MODELS is not set")
    folder = Path(os.environ["FERRULE_MODELS"]) / name
    case = json.loads((folder / "case.json").read_text())
    return Case(folder / case["model"], case["inputs"], case["state"], case.get("tolerance", 1e-4))


def folder_groups() -> dict[str, str]:
    """The group of each model in that folder, by name. Without the folder there are none."""
    if not os.environ.get("FERRULE_MODELS"):
        return {}
    files = sorted(Path(os.environ["FERRULE_MODELS"]).glob("*/case.json"))
    return {file.parent.name: json.loads(file.read_text())["group"] for file in files}


def folder_models_in(*groups: str) -> list[str]:
    return [name for name, group in folder_groups().items() if group in groups]


def every_folder_model() -> list[str]:
    """The names of that folder's ONNX models that are meant to run."""
    return [name for name, group in folder_groups().items() if group not in ("pte", "refuse")]


def hub_file(repository: str, name: str) -> Path:
    """Downloads a file, unless the hub's cache has it."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    path = try_to_load_from_cache(repository, name)
    try:
        return Path(path if isinstance(path, str) else hf_hub_download(repository, name))
    except Exception as error:
        raise UnavailableError(f"{repository} cannot be downloaded ({type(error).__name__})") from error


def token_ids(repository: str, sentences: list[str]) -> list[NDArray[Any]]:
    """For each sentence, a batch of one with no padding."""
    from tokenizers import Tokenizer

    spec = json.loads(hub_file(repository, "tokenizer.json").read_bytes()) | {"padding": None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(spec))
    # Before version 1 of the package, it is ready as it is.
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return [np.array([tokenizer.encode(sentence).ids], np.int64) for sentence in sentences]


def minilm_case(batch: int = 1, length: int = 128) -> Case:
    tokens: dict[str, Any] = {"shape": [batch, length], "dtype": "int64"}
    ports = {
        "input_ids": tokens | {"range": [0, MINILM_VOCABULARY]},
        "attention_mask": tokens | {"value": 1},
        "token_type_ids": tokens | {"value": 0},
    }
    return Case(hub_file(MINILM, "onnx/model.onnx"), ports)
