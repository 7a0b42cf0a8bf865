import numpy as np
from scipy import special

from mil.table import OPERATORS, operator

TYPE_NAMES = {"fp16": "float16", "fp32": "float32"}

UNARY = {
    "abs": np.abs,
    "acos": np.arccos,
    "asin": np.arcsin,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "ceil": np.ceil,
    "cos": np.cos,
    "cosh": np.cosh,
    "erf": special.erf,
    "exp": np.exp,
    "exp2": np.exp2,
    "floor": np.floor,
    "identity": np.asarray,
    "logical_not": np.logical_not,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "round": np.round,
    "sigmoid": special.expit,
    "sign": np.sign,
    "silu": lambda x: x * special.expit(x),
    "sin": np.sin,
    "sinh": np.sinh,
    "softplus": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "sqrt": np.sqrt,
    "square": np.square,
    "tan": np.tan,
    "tanh": np.tanh,
}
BINARY = {
    "add": np.add,
    "equal": np.equal,
    "floor_div": np.floor_divide,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mod": np.mod,
    "mul": np.multiply,
    "not_equal": np.not_equal,
    "pow": np.power,
    "real_div": lambda x, y: (x / y).astype(x.dtype),
    "sub": np.subtract,
}


def unary(function):
    return lambda x: function(x)


def binary(function):
    def checked(x, y):
        assert x.dtype == y.dtype
        return function(x, y)

    return checked


OPERATORS |= {name: unary(function) for name, function in UNARY.items()}
OPERATORS |= {name: binary(function) for name, function in BINARY.items()}


def along(vector, axis, rank):
    """Shapes a scalar or a vector so that it broadcasts along one axis."""
    return np.reshape(vector, [-1 if index == axis % rank else 1 for index in range(rank)])


@operator
def cast(x, dtype):
    return x.astype(TYPE_NAMES.get(dtype, dtype))


@operator
def constexpr_cast(source_val, output_dtype):
    return cast(source_val, output_dtype)


@operator
def select(cond, a, b):
    return np.where(cond, a, b)


@operator
def clip(x, alpha, beta):
    return np.minimum(np.maximum(x, alpha), beta)


@operator
def threshold(x, alpha):
    return np.maximum(x, alpha)


@operator
def inverse(x, epsilon):
    return 1 / (x + epsilon)


@operator
def log(x, epsilon):
    return np.log(x + epsilon)


@operator
def rsqrt(x, epsilon):
    return 1 / np.sqrt(x + epsilon)


@operator
def clamped_relu(x, alpha, beta):
    return np.minimum(beta, leaky_relu(x, alpha))


@operator
def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x))


@operator
def gelu(x, mode):
    match mode:
        case "EXACT":
            return x * (1 + special.erf(x * 0.5**0.5)) / 2
        case "TANH_APPROXIMATION":
            return x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
        case "SIGMOID_APPROXIMATION":
            return x * special.expit(1.702 * x)
    raise ValueError(mode)


@operator
def leaky_relu(x, alpha):
    return np.where(x >= 0, x, alpha * x)


@operator
def prelu(x, alpha):
    return leaky_relu(x, along(alpha, 1, x.ndim))


@operator
def linear_activation(x, alpha, beta):
    return alpha * x + beta


@operator
def scaled_tanh(x, alpha, beta):
    return alpha * np.tanh(beta * x)


@operator
def sigmoid_hard(x, alpha, beta):
    return np.clip(alpha * x + beta, 0, 1)


@operator
def softplus_parametric(x, alpha, beta):
    return along(alpha, 1, x.ndim) * np.logaddexp(along(beta, 1, x.ndim) * x, 0)


@operator
def thresholded_relu(x, alpha):
    return np.where(x >= alpha, x, 0)


@operator
def quantize(input, scale, output_dtype, zero_point=0, axis=0):
    steps = np.round(input / along(scale, axis, input.ndim)) + along(zero_point, axis, input.ndim)
    limits = np.iinfo(output_dtype)
    return np.clip(steps, limits.min, limits.max).astype(output_dtype)


@operator
def dequantize(input, scale, zero_point=0, axis=0):
    return along(scale, axis, input.ndim) * (input.astype(np.float32) - along(zero_point, axis, input.ndim))


@operator
def constexpr_affine_dequantize(quantized_data, scale, zero_point, axis):
    return dequantize(quantized_data, scale, zero_point, axis)
