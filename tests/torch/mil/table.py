"""The operators by name. Each takes MIL's own parameter names, with float16 widened to float32."""

OPERATORS = {}


def operator(function):
    OPERATORS[function.__name__.rstrip("_")] = function
    return function
