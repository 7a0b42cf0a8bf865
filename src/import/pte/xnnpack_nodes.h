#pragma once

#include "import/pte/xnnpack_blob.h"
#include "ir/builder.h"

namespace ferrule::pte {

/// Builds the IR of a blob's graph. The inputs and the results are in the order of the blob's lists.
ir::Values lift_blob(ir::Builder& builder, Container& container, const XnnpackBlob& blob,
                     const ir::Values& inputs);

}  // namespace ferrule::pte
