#pragma once

#include <cstdint>
#include <span>

#include "runtime/size_table.h"

namespace ferrule {

/// Checks given arrays against a method's ports, and binds the dimensions that their shapes settle.
class Signature {
 public:
  explicit Signature(SizeTable& sizes) : sizes_(sizes) {}

  [[nodiscard]] bool init(const fb::Method& method, const Allocator& allocator, Status& status);

  /// Frees every dimension, for a new set of arrays.
  void begin() { ++round_; }
  /// `role` is "input" or "state".
  [[nodiscard]] bool bind(const char* role, const fb::Port& port, const ferrule_tensor& given,
                          Status& status);
  /// Gives the port's free dimensions the size that they have in a state that was reset.
  void bind_initial(const fb::Port& port);

  /// The port's shape and its size in bytes, under the present dimensions.
  [[nodiscard]] bool measure_shape(const fb::Port& port, int64_t* shape, int64_t& bytes, Status& status);
  /// The same, for a port that must fill its buffer.
  [[nodiscard]] bool measure(const fb::Port& port, int64_t* shape, int64_t& bytes, Status& status);

  /// Whether every dimension of the inputs and the state has an upper bound.
  bool is_bounded() const;

 private:
  struct Claim {
    uint64_t round;
    const fb::Port* port;
  };

  bool wrong_shape(const char* role, const fb::Port& port, std::span<const int64_t> shape,
                   Status& status) const;

  SizeTable& sizes_;
  const fb::Method* method_ = nullptr;
  Array<Claim> claims_;
  uint64_t round_ = 0;
};

}  // namespace ferrule
