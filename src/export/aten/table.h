// The table from the IR's operators to PyTorch's. Each file under ops/ holds a family. A row's function
// builds what takes a node's place: calls of PyTorch's operators, or simpler nodes of the IR, which then meet
// the table in their turn. A composite with no row is decomposed.
#pragma once

#include <span>
#include <string_view>
#include <variant>

#include "export/aten/edge.h"
#include "import/common/formulas.h"
#include "ir/ops.h"
#include "ir/ops/quantize.h"

namespace ferrule::edge {

using namespace importing;

/// An argument of a call. The default one, and an absent value, is None.
struct Given {
  using List = std::vector<Given>;

  // So that a call reads as it does in Python.
  // NOLINTBEGIN(google-explicit-constructor)
  Given() = default;
  Given(bool flag) : value(flag) {}
  Given(int integer) : value(Size(integer)) {}
  Given(int64_t integer) : value(Size(integer)) {}
  Given(double real) : value(real) {}
  Given(const char* text) : value(std::string(text)) {}
  Given(DType dtype) : value(dtype) {}
  Given(Size size) : value(std::move(size)) {}
  Given(Value tensor) {
    if (tensor) value = tensor;
  }
  template <class T>
  Given(const std::vector<T>& elements) : value(List(elements.begin(), elements.end())) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<std::monostate, bool, double, std::string, DType, Size, Value, List> value;
};

using GivenKeywords = std::vector<std::pair<std::string, Given>>;

/// One of PyTorch's operators. Its node's inputs stand for the tensors among the arguments, in their order.
struct AtenCall final : ir::NeverFolded {
  std::string target;
  Given::List arguments;
  GivenKeywords keywords;
  std::vector<ir::Type> types;
  bool gives_tuple = false;
  /// Unique within the graph, so that no two are taken for the same.
  size_t serial = 0;

  std::string_view name() const override { return "aten_call"; }
  std::string attributes() const override { return fmt::format("{} serial={}", target, serial); }
  std::vector<ir::Type> infer(const Values& /*inputs*/, ir::Builder& /*builder*/) const override {
    return types;
  }
};

/// Gives the call its serial, and its node the tensors among its arguments.
Values add_call(ir::Builder& builder, AtenCall call);

/// Inputs: the first carried values, then sequences of one length, which is not 0. The region takes the
/// carried values and one position of each sequence, and gives the next carried values and then rows. The
/// outputs are the last carried values, and the rows stacked.
struct Scan final : ir::Op {
  size_t carried = 0;
  std::vector<ir::Type> types;

  std::string_view name() const override { return "scan"; }
  std::vector<ir::Type> infer(const Values& /*inputs*/, ir::Builder& /*builder*/) const override {
    return types;
  }
};

/// One node, as a row's function sees it.
class Site {
 public:
  Site(const ir::Node& node, ir::Builder& builder, const Options& options, const std::vector<int>& uses)
      : node_(node), builder_(builder), options_(options), uses_(uses) {}

  const ir::Node& node() const { return node_; }
  template <class T>
  const T& op() const {
    return *node_.as<T>();
  }
  Value input(size_t index) const { return node_.input(index); }
  /// Of the first output.
  const ir::Type& type() const { return node_.output().type(); }
  bool is_used(size_t output) const { return uses_[node_.outputs[output].id()] > 0; }
  ir::Builder& builder() const { return builder_; }
  bool portable_only() const { return options_.portable_only; }

  Value call(const ir::Type& type, std::string_view target, Given::List arguments,
             GivenKeywords keywords = {}) const;
  /// For a result of the type that the node gives.
  Values becomes(std::string_view target, Given::List arguments, GivenKeywords keywords = {}) const {
    return {call(type(), target, std::move(arguments), std::move(keywords))};
  }
  /// For an operator that gives a tuple.
  Values call_many(std::vector<ir::Type> types, std::string_view target, Given::List arguments) const;

  /// The node's operator, with `to` applied to its inputs of the type `dtype`, and `back` to such outputs.
  Values through(DType dtype, const std::function<Value(Value)>& to,
                 const std::function<Value(Value)>& back) const;
  /// The same, where both are casts, and the type is that of the first input.
  Values computed_as(DType dtype) const;
  Values decomposed() const { return node_.op->decompose(node_); }

 private:
  const ir::Node& node_;
  ir::Builder& builder_;
  const Options& options_;
  const std::vector<int>& uses_;
};

struct Row {
  /// As ir::Op::name() gives it.
  std::string_view op;
  /// Refuses by unsupported().
  Values (*build)(const Site& site);
};

extern const std::span<const Row> kConvolutionRows, kElementwiseRows, kIndexingRows, kLayerRows,
    kMovementRows, kPoolingRows, kRecurrentRows, kReductionRows, kSelectionRows, kTransformRows;
/// These wait for all the others, which read what such nodes say of their outputs.
extern const std::span<const Row> kLastRows;

/// Null if no family has one of that name.
const Row* find_row(std::string_view name, std::initializer_list<std::span<const Row>> families);

/// uint16, uint32 and uint64, which torch can hold and convert, but not compute with.
inline bool is_wide_unsigned(DType dtype) { return is_unsigned_integer(dtype) && size_of(dtype) > 1; }
/// The node in signed types. Nothing if it has no need of that.
Values in_signed_types(const Site& site);

// What several families share.
Value int64_scalar(ir::Builder& builder, int64_t value);
bool may_be_empty(const Shape& shape);
Value is_nan(const Site& site, Value x);
Value flipped(const Site& site, Value x, int axis);
/// What changes no largest element of that type, or no smallest: an infinity, or the end of an integer's
/// range.
Value identity_of(ir::Builder& builder, ReduceKind max_or_min, DType dtype);
/// Padding that is negative crops. `fill` may be absent, for zero.
Value pad_or_crop(Value x, const Shape& before, const Shape& after, Value fill = {});
/// For a window that is to give `count` outputs from an axis of that extent.
Size padding_after(const ir::Window& window, const Size& extent, const Size& count);

/// An axis of a transposed convolution.
struct UncroppedAxis {
  UncroppedAxis(const ir::Window& window, const Size& input_extent);

  /// What to pad the input with: a stream may bring nothing, which the targets refuse.
  Size filler;
  /// Of the result, before it is cropped.
  Size whole;
};
/// The position that each tap of each output reads, as int64 [count, size]. Some may lie outside the input.
Value tap_positions(ir::Builder& builder, const ir::Window& window, const Size& count);
/// As int64, with none that counts from the end.
Value from_start(Value indices, const Size& extent);
/// From [O, C / groups, ...] to torch's [C, O / groups, ...].
Value transposed_weights(Value weights, int64_t groups);
/// For a Resize: the factor by which the entry's axis grows, if the node's scale is that and is known.
std::optional<double> exact_scale(const Site& s, size_t entry);
/// Any Pool, from other operators and from pools that have no padding.
Values pool_by_formula(const Site& s);

}  // namespace ferrule::edge
