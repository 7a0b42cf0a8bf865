// Operator families, shared by the IR and the kernels. Files hold these numbers: append, never reorder.
#pragma once

#include <cstdint>

namespace ferrule {

/// NaN in gives NaN out. Those up to kRelu also take integers; kNot takes only integers and bool.
enum class UnaryKind : uint8_t {
  kIdentity,
  kNot,  ///< logical for bool, else bitwise
  kAbs,
  kNeg,
  kSign,
  kRelu,
  kFloor,
  kCeil,
  kRound,  ///< halves go to even
  kSqrt,
  kReciprocal,
  kExp,
  kLog,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kSigmoid,
  kSoftplus,     ///< log(1 + exp(x))
  kClamp,        ///< min(max(x, alpha), beta)
  kLeakyRelu,    ///< x < 0 ? alpha * x : x
  kElu,          ///< x < 0 ? alpha * (exp(x) - 1) : x
  kHardSigmoid,  ///< clamp(alpha * x + beta, 0, 1)
  kHardSwish,    ///< x * clamp(alpha * x + beta, 0, 1)
  kSilu,         ///< x * sigmoid(x)
  kGelu,         ///< x / 2 * (1 + erf(x / sqrt(2)))
  kGeluTanh,     ///< x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))
  kCount,
};

/// Integers wrap on overflow, and dividing one by zero is an error.
enum class BinaryKind : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,  ///< integers truncate
  kMod,  ///< takes the divisor's sign
  kRem,  ///< takes the dividend's sign
  kPow,
  kMin,  ///< NaN if either is; also takes bool
  kMax,
  kPRelu,  ///< a < 0 ? a * b : a
  kAnd,    ///< this and those below take no floats; logical for bool, else bitwise
  kOr,
  kXor,
  kShiftLeft,  ///< a shift by the width or more, or by a negative count, shifts every bit out
  kShiftRight,
  kCount,
};

enum class CompareKind : uint8_t { kEqual, kLess, kLessEqual, kCount };

/// Over nothing, each gives its identity, and a float mean gives NaN. kMax and kMin keep NaN and take bool.
enum class ReduceKind : uint8_t { kSum, kMean, kProd, kMax, kMin, kCount };

enum class PoolKind : uint8_t {
  kMax,
  kAverage,         ///< divides by the taps inside the input
  kAverageWithPad,  ///< divides by the taps inside the padded input
  kCount,
};

enum class PadKind : uint8_t { kConstant, kEdge, kReflect, kWrap, kCount };

/// How an update meets the value that is there.
enum class ScatterKind : uint8_t { kReplace, kAdd, kMul, kMin, kMax, kCount };

/// The gates are in ONNX's order: i, o, f, c for an LSTM, and z, r, h for a GRU.
enum class CellKind : uint8_t { kLstm, kGru, kSimple, kCount };
enum class Direction : uint8_t { kForward, kReverse, kBoth, kCount };

constexpr int64_t gate_count(CellKind cell) {
  if (cell == CellKind::kLstm) return 4;
  return cell == CellKind::kGru ? 3 : 1;
}

/// These three mean what the attributes of ONNX's Resize do.
enum class ResizeKind : uint8_t { kNearest, kLinear, kCubic, kCount };
enum class Rounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil, kCount };
enum class Coordinates : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixelForNearest,
  kCropAndResize,
  kCount,
};

}  // namespace ferrule
