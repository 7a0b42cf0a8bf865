#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>

namespace ferrule::vulkan {

/// One for each .comp file under shaders/.
enum class Shader {
  kArgReduce,
  kAttention,
  kChain,
  kGather,
  kMove,
  kNorm,
  kPad,
  kPool,
  kProductDirect,
  kProductTiled,
  kReduce,
  kResize,
  kSoftmax,
  kTyped,
};

/// What a pipeline is made from: a shader and its specialisation constants.
struct Variant {
  Shader shader;
  std::array<uint32_t, 6> constants{};

  friend auto operator<=>(const Variant&, const Variant&) = default;
};

std::span<const uint32_t> code_of(Shader shader);

// The rest follows shaders/common.glsl.

inline constexpr int kThreadsPerGroup = 128;
/// The output, then the inputs.
inline constexpr size_t kOperandSlots = 9;
/// The parameters, the fault, then the operands.
inline constexpr uint32_t kBindings = 2 + kOperandSlots;
inline constexpr size_t kTracks = 11;

struct Parameters {
  int32_t count = 0;
  int32_t rank = 0;
  int32_t label = 0;
  int32_t two = 2;
  int32_t starts[kTracks + 1] = {};
  /// The strides, then the extent.
  int32_t axes[12][kTracks + 1] = {};
  int32_t list[24][4] = {};
  int32_t arguments[20] = {};
};

/// The first thing that went wrong in a call.
struct Fault {
  enum Kind : int32_t { kNone, kIndexOutOfRange, kDivisionByZero, kLoopCutShort };

  Kind kind;
  int32_t label;
  int64_t index;
  int32_t extent;
};

}  // namespace ferrule::vulkan
