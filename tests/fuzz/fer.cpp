// A .fer file with the right checksums: loaded, prepared, executed, given to a runner, and described.
#include "base/limits.h"
#include "format/header.h"
#include "support/mutators.h"
#include "support/trial.h"
#include "tools/summary.h"

using namespace ferrule;

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return fuzz::mutate_numbers(data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const fuzz::ByteSpan given = fuzz::span_of(data, size);
  std::vector<std::byte> file(given.begin(), given.end());
  fuzz::mend_programs(file, kAlignment);
  size_t isas = 0;
  while (ferrule_available_isa(isas) != nullptr) ++isas;
  ferrule_load_options options = fuzz::load_options();
  const uint64_t dice = checksum(file);
  options.isa = ferrule_available_isa(dice % isas);
  try {
    const Program program = Program::load_memory(file, &options);
    fuzz::exercise(program);
    if (fuzz::is_turn(dice / 8, 8)) fuzz::exercise_runner(program);
    if (!fuzz::is_turn(dice / 64, 6)) return 0;
    const tools::Summary summary = tools::summarise(program);
    to_text(summary);
    to_json(summary);
    tools::to_dot(program);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
