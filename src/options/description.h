#pragma once

#include <string>

#include "ferrule/description.hpp"

namespace ferrule {

/// A JSON object of Python's keywords, on one line. It lacks the constants, whose arrays travel as bytes.
std::string keywords_json(const CompileOptions& options);

}  // namespace ferrule
