#include "backends/cpu/run/kernel.h"

// One row for each table of fb::Kernel that the CPU runs. Row Name is defined as kNameKernel.
// clang-format off
#define FERRULE_KERNELS(ROW) \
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
  ROW(MatMul)                \
  ROW(Attention)             \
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

#define FERRULE_DECLARE(name) extern const Kernel k##name##Kernel;
FERRULE_KERNELS(FERRULE_DECLARE)

const Kernel* find_kernel(fb::Kernel type) {
#define FERRULE_FIND(name) \
  if (type == fb::Kernel::name) return &k##name##Kernel;
  FERRULE_KERNELS(FERRULE_FIND)
  return nullptr;
}

}  // namespace ferrule::cpu
