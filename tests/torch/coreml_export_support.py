"""Running the Core ML package that `ferrule.export` writes, on the evaluator."""

from typing import Any

import ferrule
from ferrule._coreml import Predictor, validate
from mil import Evaluator


def exported(source: Any, **options: Any) -> Predictor:
    """Writes m.mlpackage in the current folder, and validates it."""
    ferrule.export(source, "m.mlpackage", **options)
    validate("m.mlpackage")
    return Predictor(Evaluator("m.mlpackage"))
