#include "backends/vulkan/run/shaders.h"

namespace ferrule::vulkan {
namespace {

constexpr uint32_t kArgReduceCode[] = {
#include <arg_reduce.spv.inc>
};
constexpr uint32_t kAttentionCode[] = {
#include <attention.spv.inc>
};
constexpr uint32_t kChainCode[] = {
#include <chain.spv.inc>
};
constexpr uint32_t kGatherCode[] = {
#include <gather.spv.inc>
};
constexpr uint32_t kMoveCode[] = {
#include <move.spv.inc>
};
constexpr uint32_t kNormCode[] = {
#include <norm.spv.inc>
};
constexpr uint32_t kPadCode[] = {
#include <pad.spv.inc>
};
constexpr uint32_t kPoolCode[] = {
#include <pool.spv.inc>
};
constexpr uint32_t kProductDirectCode[] = {
#include <product_direct.spv.inc>
};
constexpr uint32_t kProductTiledCode[] = {
#include <product_tiled.spv.inc>
};
constexpr uint32_t kReduceCode[] = {
#include <reduce.spv.inc>
};
constexpr uint32_t kResizeCode[] = {
#include <resize.spv.inc>
};
constexpr uint32_t kSoftmaxCode[] = {
#include <softmax.spv.inc>
};
constexpr uint32_t kTypedCode[] = {
#include <typed.spv.inc>
};

}  // namespace

std::span<const uint32_t> code_of(Shader shader) {
  static constexpr std::span<const uint32_t> kAll[] = {
      kArgReduceCode, kAttentionCode, kChainCode,   kGatherCode,        kMoveCode,
      kNormCode,      kPadCode,       kPoolCode,    kProductDirectCode, kProductTiledCode,
      kReduceCode,    kResizeCode,    kSoftmaxCode, kTypedCode};
  return kAll[static_cast<size_t>(shader)];
}

}  // namespace ferrule::vulkan
