"""Works out the values of a Core ML ML Program on any machine.

Each operator follows its definition in coremltools. Nothing here is shared with Ferrule's exporter, so that
the two cannot be wrong in the same way. What Apple leaves undefined is refused.
"""

from mil.evaluator import EvaluationError, Evaluator

__all__ = ["EvaluationError", "Evaluator"]
