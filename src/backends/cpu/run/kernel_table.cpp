#include "backends/cpu/run/kernel.h"

// One row for each table of fb::Kernel that the CPU runs. Row Name is defined as kNameKernel.
// clang-format off
#define FERRULE_ALL_KERNELS(ROW) \
  /* movement */             \
  ROW(Copy)                  \
  ROW(WriteSizes)            \
  ROW(Iota)                  \
  ROW(Pad)                   \
  ROW(Gather)                \
  ROW(Scatter)               \
  ROW(Resize)                \
                             \
  /* elementwise */          \
  ROW(Cast)                  \
  ROW(Unary)                 \
  ROW(Binary)                \
  ROW(Compare)               \
  ROW(Select)                \
  ROW(Chain)                 \
  ROW(Softmax)               \
  ROW(Norm)                  \
  ROW(Recurrent)             \
                             \
  /* products */             \
  ROW(PackPanels)            \
  ROW(Dense)                 \
  ROW(Conv)                  \
  ROW(ConvChain)             \
  ROW(NarrowConv)            \
  ROW(MatMul)                \
  ROW(Attention)             \
  ROW(PackedAttention)       \
                             \
  /* signal */               \
  ROW(Fourier)               \
  ROW(Random)                \
                             \
  /* selection */            \
  ROW(TopK)                  \
  ROW(SortRows)              \
  ROW(FindTrue)              \
  ROW(Suppress)              \
                             \
  /* reductions */           \
  ROW(Accumulate)            \
  ROW(Determinant)           \
  ROW(Reduce)                \
  ROW(ArgReduce)             \
  ROW(Pool)
// clang-format on

namespace ferrule::cpu {
namespace {

/// A build that defines FERRULE_KERNELS, as Dense,Unary for example, refers to no other kernel, so the linker
/// leaves those out. NONE is the empty list.
constexpr bool is_wanted([[maybe_unused]] fb::Kernel type) {
#ifdef FERRULE_KERNELS
  using enum fb::Kernel;
  for (const fb::Kernel wanted : {FERRULE_KERNELS}) {
    if (wanted == type) return true;
  }
  return false;
#else
  return true;
#endif
}

}  // namespace

#define FERRULE_DECLARE(name) extern const Kernel k##name##Kernel;
FERRULE_ALL_KERNELS(FERRULE_DECLARE)

const Kernel* find_kernel([[maybe_unused]] fb::Kernel type) {
#define FERRULE_FIND(name)                                 \
  if constexpr (is_wanted(fb::Kernel::name)) {             \
    if (type == fb::Kernel::name) return &k##name##Kernel; \
  }
  FERRULE_ALL_KERNELS(FERRULE_FIND)
  return nullptr;
}

}  // namespace ferrule::cpu
