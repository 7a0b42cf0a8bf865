"""distilgpt2, exported to ONNX, agrees with ONNX Runtime."""

import sys

import numpy as np

import ferrule
from support import ROOT, assert_agrees, reference_session, run_program, run_reference


def test_distilgpt2_decodes_with_its_cache_as_state(tmp_path):
    path = tmp_path / "distilgpt2.onnx"
    run_program(sys.executable, ROOT / "scripts" / "export_distilgpt2.py", path, timeout=900)
    session = reference_session(path)
    state = {port.name.replace("past", "present"): port.name for port in session.get_inputs()[2:]}
    instance = ferrule.compile(path, state=state).instance(threads=2)
    path.unlink()

    cache = dict.fromkeys(state.values(), np.zeros((2, 12, 0, 64), np.float32))
    tokens = np.array([[464, 2068, 7586, 21831], [50256, 15496, 11, 616]])
    mask = np.array([[1, 1, 1, 1], [0, 1, 1, 1]])
    for _ in range(8):
        inputs = {"input_ids": tokens, "attention_mask": mask}
        expected = run_reference(session, inputs | cache)
        cache = {into: expected[source] for source, into in state.items()}
        assert_agrees(instance.run(inputs), {"logits": expected["logits"]})
        assert_agrees({name: instance.state[name] for name in cache}, cache)
        tokens, mask = (
            expected["logits"][:, -1:].argmax(-1),
            np.pad(mask, [(0, 0), (0, 1)], constant_values=1),
        )
