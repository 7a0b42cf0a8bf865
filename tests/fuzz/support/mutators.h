// Changes that keep a format's framing, so that most mutants get past it. Each sometimes breaks that too.
#pragma once

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" {
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);
}
// NOLINTEND(readability-identifier-naming)

namespace ferrule::fuzz {

/// Changes aligned numbers in place, as suits FlatBuffers and C structs.
size_t mutate_numbers(uint8_t* data, size_t size, size_t room, unsigned seed);
size_t mutate_protobuf(uint8_t* data, size_t size, size_t room, unsigned seed);
size_t mutate_json(uint8_t* data, size_t size, size_t room, unsigned seed);

}  // namespace ferrule::fuzz
