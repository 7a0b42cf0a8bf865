// An ExecuTorch program, through the whole compiler, and then run.
#include "support/mutators.h"
#include "support/trial.h"

using namespace ferrule;

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return fuzz::mutate_numbers(data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::compile_and_exercise(fuzz::span_of(data, size));
  return 0;
}
