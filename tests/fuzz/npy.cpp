// One array in NumPy's format.
#include "options/npy_reader.h"
#include "support/mutators.h"
#include "support/trial.h"
#include "tools/array.h"

using namespace ferrule;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ConstantInput array;
  try {
    array = parse_npy(fuzz::span_of(data, size));
  } catch (const Error&) {
    return 0;
  }
  fuzz::require(array.bytes.size() == tools::byte_count(array.dtype, array.shape),
                "the elements do not fill the shape");
  return 0;
}
