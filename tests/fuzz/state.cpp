// A saved state with the right checksum, restored into the program that it names, which then runs on.
#include <cstring>

#include "format/header.h"
#include "format/saved_state.h"
#include "support/mutators.h"
#include "support/trial.h"

using namespace ferrule;

namespace {

std::vector<Program> programs_with_state() {
  std::vector<Program> programs;
  for (const auto& file : std::filesystem::directory_iterator(FERRULE_FORMAT_FILES)) {
    if (file.path().extension() == ".state" && !file.path().stem().has_extension())
      programs.push_back(fuzz::kept_program(file.path().stem()));
  }
  fuzz::require(!programs.empty(), "there is no saved state to start from");
  return programs;
}

uint64_t identity_of(const Program& program) {
  FileHeader header;
  std::memcpy(&header, program.bytes().data(), sizeof(header));
  return header.metadata_checksum;
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return fuzz::mutate_numbers(data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::vector<Program> programs = programs_with_state();
  const fuzz::ByteSpan given = fuzz::span_of(data, size);
  std::vector<std::byte> saved(given.begin(), given.end());
  const Program* program = &programs.front();
  if (SavedStateHeader header; size >= sizeof(header)) {
    std::memcpy(&header, data, sizeof(header));
    for (const Program& each : programs) program = identity_of(each) == header.program ? &each : program;
    if (header.bytes != 0) header.bytes = size;
    std::memcpy(saved.data(), &header, sizeof(header));
    header.checksum = checksum(std::span(saved).subspan(kStateChecksummedFrom));
    std::memcpy(saved.data(), &header, sizeof(header));
  }
  Instance instance(*program, {.should_stop = fuzz::always_stop});
  const std::vector<std::byte> before = instance.save_state();
  try {
    instance.restore_state(saved);
  } catch (const Error&) {
    fuzz::require(instance.save_state() == before, "a refusal changed the state");
    return 0;
  }
  fuzz::exercise(instance);
  return 0;
}
