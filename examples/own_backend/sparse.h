// The backend "sparse" multiplies by constant matrices that are mostly zeros, as pruning leaves them.
#pragma once

#include <cstdint>
#include <memory>

struct ferrule_backend;
namespace ferrule {
class CompileBackend;
}

namespace sparse {

inline constexpr const char* kName = "sparse";

std::shared_ptr<const ferrule::CompileBackend> compile_half();
const ferrule_backend* run_half();

// ---- The blob, in 32-bit words. Tensors are numbered: first the inputs, and then each product's result.
// ----
//
//   Header
//   for each output    its tensor
//   for each product   Product, then `columns` ends of columns among the entries, then `entries` of Entry

inline constexpr uint32_t kMagic = 0x31525053;  // "SPR1"

struct Header {
  uint32_t magic, inputs, outputs, products;
};

/// A tensor of [rows, depth] times a matrix of [depth, columns].
struct Product {
  uint32_t source, rows, depth, columns, entries;
};

struct Entry {
  uint32_t row;
  float weight;
};

}  // namespace sparse
