// The roles of a PyTorch program's inputs and outputs.
#pragma once

#include <cstdint>

namespace ferrule {

enum class InputKind : uint8_t { kUserInput, kParameter, kBuffer, kConstantTensor };
enum class OutputKind : uint8_t { kUserOutput, kBufferMutation, kUserInputMutation };

}  // namespace ferrule
