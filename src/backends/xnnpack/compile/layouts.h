// XNNPACK's tensors are dense, so a value's layout is the order of its axes in memory.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backends/xnnpack/compile/blob_builder.h"
#include "ir/graph.h"
#include "ir/strides.h"

namespace ferrule::xnnpack {

ir::Order channels_last(int rank);
/// `order`, with `axis` moved to the end.
ir::Order with_innermost(ir::Order order, int axis);
/// `order`, for an operand that has only the last `rank` axes.
ir::Order operand_order(const ir::Order& order, int rank);
/// The order in which the memory of `from` holds the axes of `to`, if it has one.
std::optional<ir::Order> reshaped_order(const ir::Shape& from, const ir::Order& order, const ir::Shape& to);

/// The shape that nodes take and give by default. With fewer than four axes it gets extents of 1 after the
/// first, so a signal is an image of one row, and a pooled image suits a dense layer, with no copy between.
ir::Shape stored_shape(const ir::Shape& shape, const ir::Order& order);

/// A constant in the blob.
struct StoredWeight {
  int tensor = 0;
  ir::Order order;
  ir::Shape shape;
};

/// Knows which tensor holds each value, and in which order. An input takes the order of its first use, and
/// any other value is transposed where a use needs another.
class Layouts {
 public:
  Layouts(const ir::Graph& graph, BlobBuilder& blob);

  /// Whether it has an order yet. A constant never has.
  bool is_placed(ir::Value value) const;
  /// The order that it has, or else takes now.
  ir::Order order_of(ir::Value value);
  /// The order that later nodes would like it in.
  ir::Order wanted_order(ir::Value value) const;

  /// A tensor with its elements in `order`, in whatever shape.
  int elements(ir::Value value, const ir::Order& order);
  int read(ir::Value value, const ir::Order& order, const ir::Shape& shape);
  int read(ir::Value value, const ir::Order& order) {
    return read(value, order, stored_shape(value.shape(), order));
  }
  /// For a constant that the CPU form shares.
  int read_weight(ir::Value value, const ir::Order& order, const ir::Shape& shape);

  void hold(ir::Value value, int tensor, ir::Order order);
  /// Follows a node that changes no element, and needs no node of the blob unless orders clash.
  void relabel(const ir::Node& node);

  /// By value.
  const std::map<size_t, StoredWeight>& weights() const { return weights_; }

 private:
  struct Copy {
    int tensor = 0;
    ir::Order order;
  };
  struct Entry {
    /// The first is where it was made.
    std::vector<Copy> copies;
    ir::Order wanted;
    /// For an input.
    int input = -1;
    ir::Shape input_shape;
  };

  Entry& entry(ir::Value value) { return entries_[homes_[value.id()]]; }
  const Entry& entry(ir::Value value) const { return entries_[homes_[value.id()]]; }
  void note_wishes(const ir::Node& node);

  BlobBuilder& blob_;
  std::vector<Entry> entries_;
  /// By value: its entry, which a value that only renames another's extents shares.
  std::vector<size_t> homes_;
  std::map<size_t, StoredWeight> weights_;
};

}  // namespace ferrule::xnnpack
