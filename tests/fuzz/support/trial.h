// What the fuzzers do with a model or a program. An error is a pass: only a crash, a leak or a hang is a
// find.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/compiler.hpp"

namespace ferrule::fuzz {

using ByteSpan = std::span<const std::byte>;

inline ByteSpan span_of(const uint8_t* data, size_t size) { return std::as_bytes(std::span(data, size)); }

/// Ends the process, as a find.
void require(bool holds, std::string_view what);

/// For what is too slow to do with every input: true for one in `count`, but always in a replay.
bool is_turn(uint64_t dice, uint64_t count);

/// Tight, so that each input is quick.
ferrule_limits small_limits();
/// With those limits, the built-in backends, and a kernel for the operator of tests/format1.
const ferrule_load_options& load_options();
/// A call then ends before its first large step.
int always_stop(void* context);

/// A file of tests/format1.
Program kept_program(const std::string& name);

/// Gives the right checksums to each .fer file that lies in `bytes`, at a multiple of `alignment`.
void mend_programs(std::span<std::byte> bytes, size_t alignment);

/// Calls an instance a few times at a few sizes, and reads all that it gives.
void exercise(Instance& instance);
/// Exercises each form of each method.
void exercise(const Program& program);
/// Sends a request to the first method.
void exercise_runner(const Program& program);

/// Compiles a model with options that its bytes pick, and exercises what comes out.
void compile_and_exercise(ByteSpan model);

}  // namespace ferrule::fuzz
