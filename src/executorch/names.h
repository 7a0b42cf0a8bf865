// A .pte file has no place for the names of inputs and outputs. Ferrule keeps each as named data, which the
// runtime reads only if a delegate asks for its key.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace ferrule::pte {

inline std::string input_name_key(std::string_view method, size_t input) {
  return fmt::format("ferrule/{}/input/{}", method, input);
}

inline std::string dimension_name_key(std::string_view method, size_t input, size_t axis) {
  return fmt::format("{}/axis/{}", input_name_key(method, input), axis);
}

inline std::string output_name_key(std::string_view method, size_t output) {
  return fmt::format("ferrule/{}/output/{}", method, output);
}

}  // namespace ferrule::pte
