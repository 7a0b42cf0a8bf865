// The parts that torch's JSON is made of. Each fails on any other shape of JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "ir/error.h"

namespace ferrule::pt2 {

/// Copying, comparing or printing one recurses as deep as the file likes, so take references.
using Json = nlohmann::json;

/// Of formulas.
inline constexpr int kDeepestNesting = 64;
/// For lists, graphs and trees.
void require_shallow(int depth);

Json parse_json(std::string_view text, std::string_view what);

const Json& member(const Json& object, const std::string& key);
/// Null if it is absent or null.
const Json* find_member(const Json& object, const std::string& key);
const Json::array_t& array_of(const Json& json);
const std::string& string_of(const Json& json);
int64_t integer_of(const Json& json);
DType dtype_of(const Json& json);
/// The type of each part, if the element type is complex.
std::optional<DType> complex_part_of(const Json& json);

/// A union is an object with one key.
struct Choice {
  explicit Choice(const Json& json);

  const std::string& kind;
  const Json& value;
};

/// A list of sizes, each as it was for the example inputs. Nothing if one depends on data.
std::optional<std::vector<int64_t>> example_sizes(const Json& sizes);

}  // namespace ferrule::pt2
