#pragma once

#include <map>
#include <string>

#include "bindings.h"
#include "ferrule/compiler.hpp"

namespace ferrule::python {

/// Of an int or a str.
inline Extent extent_of(nb::handle size) {
  return nb::isinstance<nb::str>(size) ? Extent(to_text(size)) : Extent(nb::cast<int64_t>(size));
}

/// Of a dict of pairs.
inline std::map<std::string, Bounds> bounds_of(const nb::dict& dims) {
  std::map<std::string, Bounds> bounds;
  for (const auto& [name, pair] : dims)
    bounds[to_text(name)] = {nb::cast<int64_t>(pair[0]), nb::cast<int64_t>(pair[1])};
  return bounds;
}

}  // namespace ferrule::python
