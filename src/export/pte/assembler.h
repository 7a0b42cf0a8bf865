// Turns a program in the edge dialect into ExecuTorch's instructions.
#pragma once

#include "export/aten/edge.h"
#include "export/pte/assembly.h"

namespace ferrule::pte_export {

/// The target of a node that calls a blob. It takes the blob's index and a list of tensors, and gives a
/// tuple.
inline constexpr std::string_view kCallBlob = "executorch::call_blob";

/// The outputs that change no buffer come in the order of `output_names`. It leaves the blobs to the caller.
Assembly assemble(const edge::Translation& translation, const std::vector<std::string>& output_names);

}  // namespace ferrule::pte_export
