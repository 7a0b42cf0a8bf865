"""What a model says of itself is kept in its program."""

import json

import onnx

import ferrule
from support import AFFINE, HOSTILE_NAME, assert_safe_on_a_terminal, parse_model, run_command, save_model

METADATA = {"labels": "cat,dog," + "\u00e9" * 100, "empty": "", HOSTILE_NAME: HOSTILE_NAME}


def described_model():
    model = parse_model(AFFINE)
    model.producer_name, model.model_version = "a maker", 7
    onnx.helper.set_model_props(model, METADATA)
    return model


def test_each_method_keeps_its_own_through_a_file():
    program = ferrule.load(bytes(ferrule.compile([described_model(), parse_model(AFFINE)])))
    first, second = program.summary()["methods"]
    assert list(program.metadata.items()) == list(METADATA.items())
    assert (first["metadata"], second["metadata"]) == (METADATA, {})
    assert {"producer_name": "a maker", "graph_name": "affine", "version": "7"}.items() <= first[
        "origin"
    ].items()


def test_inspect_shows_it(folder):
    run_command("compile", save_model("m.onnx", described_model()), "-o", "m.fer")
    assert json.loads(run_command("inspect", "m.fer", "--json").stdout)["methods"][0]["metadata"] == METADATA
    text = run_command("inspect", "m.fer").stdout
    assert "producer_name: a maker\n" in text and "labels: cat,dog," + "\u00e9" * 36 + "...\n" in text
    assert_safe_on_a_terminal(text)
