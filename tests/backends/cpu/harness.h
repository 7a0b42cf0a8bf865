// Runs one kernel as the runtime would, on operands with no slack, so that a sanitizer sees any stray access.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu::test {

using Shape = std::vector<int64_t>;
using Index = std::vector<int64_t>;

/// Calls `body` with each index of `shape`, in row-major order.
void for_each_index(const Shape& shape, const std::function<void(const Index&)>& body);

/// A strided view that shares its memory with its copies. The default one is an absent operand.
class Tensor {
 public:
  Tensor() = default;
  /// Dense, with every byte 0xFF: NaN for the floats.
  explicit Tensor(const Shape& shape, DType dtype = DType::kFloat32);
  /// Seeded uniform noise, rounded down for the integers and bool.
  static Tensor random(const Shape& shape, DType dtype = DType::kFloat32, double low = -1, double high = 1);
  static Tensor of(const Shape& shape, const std::vector<double>& values, DType dtype = DType::kFloat32);

  Tensor transposed(const std::vector<size_t>& order) const;
  Tensor sliced(size_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  /// Repeats axes of extent 1, and adds leading ones.
  Tensor broadcast(const Shape& shape) const;
  /// The panels of this view [G, K..., N].
  Tensor packed() const;

  double get(const Index& index) const;
  void set(const Index& index, double value) const;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  bool present() const { return dtype_ != DType::kNone; }
  Operand operand() const;
  void* data() const;

 private:
  std::byte* address(const Index& index) const;

  DType dtype_ = DType::kNone;
  Shape shape_;
  Shape strides_;
  int64_t offset_ = 0;
  std::shared_ptr<std::vector<std::byte>> memory_;
};

/// The elements of `tensor` in row-major order, which a reference reads far faster than through `get`.
inline std::vector<double> elements_of(const Tensor& tensor) {
  std::vector<double> elements;
  for_each_index(tensor.shape(), [&](const Index& index) { elements.push_back(tensor.get(index)); });
  return elements;
}

struct Target {
  Isa isa;
  size_t threads;
  Core core = {};
};

/// For steps whose result depends on neither instruction set nor threads.
inline constexpr Target kPlainTarget{Isa::kBaseline, 1};

/// Calls `body` for each instruction set of this machine, on 1 thread with this machine's core, and on 3 with
/// the default one.
void for_each_target(const std::function<void(const Target&)>& body);

/// The error's message, or "" if the step ran.
std::string run_step(const Target& target, const fb::KernelUnion& kernel, const std::vector<Tensor>& inputs,
                     const std::vector<Tensor>& outputs, const std::vector<int64_t>& sizes = {});

/// `attributes` is an fb::NameT.
template <class Attributes>
std::string run(const Target& target, Attributes attributes, const std::vector<Tensor>& inputs,
                const std::vector<Tensor>& outputs, const std::vector<int64_t>& sizes = {}) {
  fb::KernelUnion kernel;
  kernel.Set(std::move(attributes));
  return run_step(target, kernel, inputs, outputs, sizes);
}

/// Each element is within tolerance * (1 + |expected|), and NaN and infinity are in the same places.
::testing::AssertionResult matches(const Tensor& got, const std::function<double(const Index&)>& expected,
                                   double tolerance = 0);

}  // namespace ferrule::cpu::test
