// A caller who gives torch tensors gets torch tensors back. torch is never imported for one who has not.
#pragma once

#include "bindings.h"

namespace ferrule::python {

bool is_torch_tensor(nb::handle value);

/// For a dict or a list of arrays.
bool holds_torch_tensor(nb::handle arrays);

/// Each shares the memory of what it is given.
nb::object as_torch(nb::handle array);
nb::object torch_as_numpy(nb::handle tensor);

/// The tensor in a form that DLPack takes: with no gradient, and no negation left for later.
nb::object plain_tensor(nb::handle tensor);

}  // namespace ferrule::python
