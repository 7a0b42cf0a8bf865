// Attention's two products for one query in several heads. They read keys and values where they lie, since
// packing a whole cache would cost more than using it once.
#pragma once

#include <cstdint>

#include "backends/cpu/run/products/scores.h"

namespace ferrule::cpu {

/// For each head, rows of `width` adjacent floats.
struct HeadRows {
  float* data;
  int64_t head_stride;
  int64_t row_stride;
  int64_t width;
};

/// A row of the scores is a head, and a column is a key. The query and the result have one row in each head.
struct SingleQueryFunctions {
  void (*score)(const HeadRows& query, const HeadRows& keys, const Scores& scores);
  void (*mix)(const Scores& weights, const HeadRows& values, const HeadRows& result);
};

SingleQueryFunctions single_query_functions(Isa isa);

}  // namespace ferrule::cpu
