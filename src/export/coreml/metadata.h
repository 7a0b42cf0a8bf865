// The keys of a package's user-defined metadata, by which a caller matches its ports with the source's.
//
// Inputs and outputs keep the source's order, less those that became Core ML states. Ports are float32 or
// int32, and have at least one axis. A key that ends in a dot is followed by a port's name in the package,
// and is there only if the source's port differs.
#pragma once

#include <string_view>

namespace ferrule::coreml {

inline constexpr std::string_view kSourceNameKey = "ferrule.name.";
/// As NumPy spells it. Integers and bool become int32, and floats become float32.
inline constexpr std::string_view kSourceTypeKey = "ferrule.dtype.";
/// "0" for a scalar, which becomes a vector of one element.
inline constexpr std::string_view kSourceRankKey = "ferrule.rank.";

/// "fp32" or "fp16".
inline constexpr std::string_view kPrecisionKey = "ferrule.precision";
inline constexpr std::string_view kVersionKey = "ferrule.version";
/// Followed by 0, 1, ...: the name of each of the source's inputs that is held as state. Core ML's states are
/// an encoding of these (see state.h), which starts as zeros and which a caller need not read.
inline constexpr std::string_view kHeldStateKey = "ferrule.state.";

}  // namespace ferrule::coreml
