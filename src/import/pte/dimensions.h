// A .pte file says of a dynamic input only that it is, and its largest shape. Which axes vary, and which vary
// together, is found from what the method requires of them.
#pragma once

#include <functional>

#include "import/source_model.h"

namespace ferrule::pte {

struct BoundedInput {
  std::string name;
  DType dtype = DType::kNone;
  std::vector<int64_t> largest;
  bool is_dynamic = false;
  /// One for each axis.
  std::vector<std::string> axis_names;
};

/// Builds the method on these inputs, and between its statements gives up unless `goes_on()`.
using Trial =
    std::function<void(ir::Builder&, const ir::Values& inputs, const std::function<bool()>& goes_on)>;

struct Signature {
  std::vector<DeclaredInput> inputs;
  std::map<std::string, Bounds> bounds;
};

/// An axis is fixed if an equation that holds at the largest shapes holds for no other size of it. Two axes
/// are one dimension if such an equation needs them equal. Any other equation is left to be checked in each
/// call.
Signature infer_signature(const std::vector<BoundedInput>& inputs, const Trial& trial);

}  // namespace ferrule::pte
