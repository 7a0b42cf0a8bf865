#pragma once

#include <cstdint>
#include <string>

#include "base/dtype.h"

namespace ferrule::onnx {

/// For a TensorProto.DataType: kNone if Ferrule lacks it.
DType find_dtype(int64_t element_type);
/// Fails with the type's name if Ferrule lacks it.
DType to_dtype(int64_t element_type);
std::string element_type_name(int64_t element_type);

}  // namespace ferrule::onnx
