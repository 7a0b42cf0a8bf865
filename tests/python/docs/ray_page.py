"""Runs docs/ray.md, on the Ray that test_ray.py keeps to loopback. test_pages.py starts it."""

import json

import numpy as np

from docs.models import IDS, TOKENS, encoder, reference, save_compiled
from docs.reader import Reader
from support import assert_agrees
from test_ray import LOOPBACK, ray  # noqa: F401


def test_page(ray):  # noqa: F811
    from ray import data, serve

    save_compiled(encoder=encoder())
    expected = reference("encoder.onnx", TOKENS)
    with Reader("ray") as page:
        serve.start(http_options={"host": LOOPBACK, "port": page.port})
        page.names |= {"ids": IDS, "mask": np.ones_like(IDS)}
        reply = json.loads(page.run(until="map_batches"))
        serve.shutdown()
        assert_agrees(page.names["outputs"], expected)
        assert_agrees({"hidden": np.array(reply["outputs"]["hidden"], np.float32)}, expected)

        page.names["dataset"] = data.from_items([{"id": 7, "input_ids": IDS[0]}])
        page.run()
        (row,) = page.names["embeddings"].take_all()
        assert row["id"] == 7
        assert_agrees({"hidden": row["hidden"][None]}, expected)
