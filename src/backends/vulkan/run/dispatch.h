// One run of a shader, before its buffers have their places.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <vector>

#include "backends/cpu/run/kernel.h"
#include "backends/vulkan/run/shaders.h"

namespace ferrule::vulkan {

/// A view, checked against its buffer.
struct View : cpu::Operand {
  /// Buffers besides the method's own: a dispatch's table, and words that one step's dispatches pass on.
  static constexpr int kTable = -1;
  static constexpr int kScratch = -2;
  static constexpr int64_t kScratchWords = 16384;

  int buffer = 0;
  /// In elements.
  int64_t offset = 0;
  /// The first element, if it is a weight.
  const std::byte* constant = nullptr;
  /// Its type reads as float32 even so.
  bool is_half_panels = false;

  static View of_words(int buffer, int64_t count);
  bool is_wide() const { return size_of(dtype) == 8; }
};

struct Axis {
  int64_t extent = 1;
  std::array<int64_t, kTracks> strides{};
};

/// Saturates.
int64_t count_of(const std::vector<Axis>& axes);

class Dispatch {
 public:
  /// The tracks that no operand but a chain's last has, which shaders use for coordinates.
  static constexpr size_t kCoordinates = 8;

  Dispatch(Variant shader, const View& output, std::span<const View> inputs);

  /// That axis of each operand that has one.
  Axis axis(size_t index, int64_t extent) const;
  /// The first `count` axes of the output, and of each other operand.
  std::vector<Axis> axes(size_t count) const;
  /// Appends the axes, outermost first, joining those that it can. Returns how many are left.
  int add_axes(const std::vector<Axis>& all);
  /// Gives each element of these axes a thread, in the order in which the output lies in memory.
  void spread_over(std::vector<Axis> all);
  void set_threads(int64_t count);
  void set_groups(int64_t count, int64_t group_count);

  /// In the order of the shader's ARGUMENTS.
  template <class... Values>
  void set_arguments(Values... values) {
    int32_t* next = parameters.arguments;
    ((*next++ = word(values)), ...);
  }
  template <class... Values>
  void set_entry(size_t index, Values... values) {
    int32_t* next = parameters.list[index];
    ((*next++ = word(values)), ...);
  }

  /// Notes a number that is too large for a shader.
  int32_t word(int64_t value);
  int32_t word(std::same_as<float> auto value) { return std::bit_cast<int32_t>(value); }
  bool overflows() const { return overflows_; }

  Variant variant;
  /// The output, then the inputs.
  std::array<View, kOperandSlots> operands;
  Parameters parameters;
  std::vector<uint32_t> table;
  int64_t groups = 0;

 private:
  size_t axis_count_ = 0;
  bool overflows_ = false;
};

/// A step whose operands the CPU's kernel has checked, and whose output is not empty.
struct Step {
  const void* attributes;
  std::vector<View> inputs;
  View output;
  std::vector<int64_t> sizes;

  template <class Table>
  const Table& as() const {
    return *static_cast<const Table*>(attributes);
  }
};

using Dispatches = std::vector<Dispatch>;

// What each step becomes. format/kernels.fbs has their contracts.

/// These follow shaders/move.comp and shaders/typed.comp.
enum class Move : uint32_t { kCopy, kCommit, kSelect, kIota, kPackPanels };
enum class Family : uint32_t { kUnary, kBinary, kCompare, kCast };

Dispatch plan_move(Move move, const View& output, std::span<const View> inputs);
Dispatch plan_typed(Family family, int kind, const Step& step);
Dispatch plan_chain(const Step& step);
Dispatch plan_sizes(const Step& step);
Dispatch plan_packing(const Step& step);
Dispatch plan_gather(const Step& step);
Dispatch plan_pad(const Step& step);
bool plan_resize(const Step& step, Dispatches& dispatches, Status& status);

Dispatch plan_dense(const Step& step);
Dispatch plan_matmul(const Step& step);
Dispatch plan_conv(const Step& step);
Dispatch plan_pool(const Step& step);
Dispatch plan_attention(const Step& step);

Dispatches plan_reduce(const Step& step);
Dispatch plan_arg_reduce(const Step& step);
Dispatch plan_softmax(const Step& step);
Dispatch plan_norm(const Step& step);

/// The bit that an operator has in the first constant of a shader with functions.glsl; 0 for a cheap one.
uint32_t costly_bit(bool is_binary, uint8_t kind);

bool plan_step(fb::Kernel kernel, const Step& step, Dispatches& dispatches, Status& status);

}  // namespace ferrule::vulkan
