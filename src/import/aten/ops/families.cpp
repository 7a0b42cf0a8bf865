#include "import/aten/operators.h"

// Row Name is defined under ops/ as kNameFamily.
// clang-format off
#define FERRULE_ATEN_FAMILIES(ROW) \
  /* element by element */ \
  ROW(Unary) \
  ROW(Activation) \
  ROW(Arithmetic) \
  ROW(Special) \
  ROW(Comparison) \
  ROW(Logic) \
  ROW(Conversion) \
  ROW(Creation) \
  ROW(Random) \
                           \
  /* reductions */         \
  ROW(Reduction) \
  ROW(Rowwise) \
  ROW(Sorting) \
                           \
  /* views and movement */ \
  ROW(View) ROW(Slice) ROW(Strided) ROW(Join) ROW(Rearrangement) ROW(Pad) \
                           \
  /* indexing */           \
  ROW(Gather) ROW(Scatter) ROW(Embedding) ROW(Search) \
                           \
  /* layers */             \
  ROW(Product)             \
  ROW(Distance)            \
  ROW(LinearSystem)        \
  ROW(Convolution)         \
  ROW(Pool)                \
  ROW(Norm)                \
  ROW(Resize)              \
  ROW(Detection)           \
  ROW(Attention)           \
  ROW(Recurrent)           \
  ROW(Fourier)             \
  ROW(WindowFunction)      \
  ROW(ComplexNumber)       \
                           \
  /* quantised */          \
  ROW(Quantised)           \
                           \
  /* regions */            \
  ROW(Region)              \
                           \
  /* compiled programs */  \
  ROW(Programs)            \
                           \
  /* Python's own */       \
  ROW(Number) \
  ROW(Assertion) \
  ROW(Tuple)
// clang-format on

namespace ferrule::aten {

#define FERRULE_DECLARE(name) extern const Family k##name##Family;
FERRULE_ATEN_FAMILIES(FERRULE_DECLARE)

std::span<const Family* const> operator_families() {
#define FERRULE_LIST(name) &k##name##Family,
  static constexpr const Family* kFamilies[] = {FERRULE_ATEN_FAMILIES(FERRULE_LIST)};
  return kFamilies;
}

}  // namespace ferrule::aten
