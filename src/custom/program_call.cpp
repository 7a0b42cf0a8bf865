#include "custom/program_call.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "ir/ops.h"
#include "ir/queries.h"
#include "ir/status_error.h"
#include "partition/delegated.h"
#include "platform/platform.h"
#include "runtime/calls/nested_program.h"

namespace ferrule::custom {
namespace {

/// Aligned, so that it can be verified where it is.
ir::Tensor nested_blob(const ir::Tensor& file, int64_t method, NestedPart& part) {
  if (file.dtype() != DType::kUInt8 || file.shape().size() != 1)
    fail("the program must be a vector of uint8");
  if (method < 0) fail("there is no method {}", method);
  const NestedHeader header{.method = static_cast<uint64_t>(method)};
  const auto bytes = std::make_shared<Bytes>();
  Status status;
  if (bytes->allocate(platform::default_allocator(), sizeof(header) + static_cast<uint64_t>(file.count()),
                      status)) {
    std::memcpy(bytes->data(), &header, sizeof(header));
    file.copy_to(bytes->data() + sizeof(header));
    const std::span<const std::byte> blob(bytes->data(), bytes->size());
    if (open_nested(blob, part, status)) return {DType::kUInt8, {std::ssize(blob)}, blob, bytes};
  }
  throw to_error(status);
}

/// A method's sizes, as formulas over those of the values that it is called with.
class CalleeSizes {
 public:
  CalleeSizes(ir::Builder& builder, const fb::Method& method) : builder_(builder), method_(method) {}

  void bind(const fb::Port& port, ir::Value input) {
    const std::string name = "the program's input " + in_quotes(text(port.name()));
    if (input.dtype() != DType{port.dtype()} || input.shape().size() != port.shape()->size()) {
      fail("{} must be {} with {} axes, but is {}", name, name_of(DType{port.dtype()}), port.shape()->size(),
           input.type().to_string());
    }
    for (uint32_t axis = 0; axis < port.shape()->size(); ++axis) {
      const std::string where = fmt::format("axis {} of {} is {{}}, but must be ", axis, name);
      const ir::Size& extent = input.shape()[axis];
      const fb::Size& size = stored(port.shape()->Get(axis));
      if (size.op() == fb::SizeOp::Dimension && dimensions_.emplace(size.a(), extent).second) {
        const fb::Dimension& dimension = *at(method_.dimensions(), size.a());
        if (dimension.min() > 0)
          builder_.require(less_equal(dimension.min(), extent), where + "at least {}",
                           {extent, dimension.min()});
        if (dimension.max() != kInt64Max)
          builder_.require(less_equal(extent, dimension.max()), where + "at most {}",
                           {extent, dimension.max()});
      } else {
        builder_.require_equal(
            extent, size.op() == fb::SizeOp::Dimension ? dimensions_.at(size.a()) : size.min(), where + "{}");
      }
    }
  }

  /// Nothing if it depends on data or on the state. All inputs are bound first.
  std::optional<ir::Size> find(int index) {
    if (const auto found = known_.find(index); found != known_.end()) return found->second;
    return known_[index] = compute(stored(index));
  }

  const fb::Size& stored(int index) const { return *at(method_.sizes(), index); }

 private:
  std::optional<ir::Size> compute(const fb::Size& size) {
    using enum fb::SizeOp;
    if (size.op() == Constant) return size.min();
    if (size.op() == Dimension)
      return dimensions_.contains(size.a()) ? std::optional(dimensions_.at(size.a())) : std::nullopt;
    const std::optional<ir::Size> a = find(size.a());
    const std::optional<ir::Size> b = find(size.b());
    if (!a || !b) return std::nullopt;
    switch (size.op()) {
      case Add:
        return *a + *b;
      case Mul:
        return *a * *b;
      case FloorDiv:
        return *b == 0 ? 0 : floor_div(*a, *b);
      case Min:
        return min(*a, *b);
      case Max:
        return max(*a, *b);
      case Less:
        return less(*a, *b);
      case Equal:
        return equal(*a, *b);
      default:
        const std::optional<ir::Size> c = find(size.c());
        return c ? std::optional(select(*a, *b, *c)) : std::nullopt;
    }
  }

  ir::Builder& builder_;
  const fb::Method& method_;
  std::map<int, ir::Size> dimensions_;
  std::map<int, std::optional<ir::Size>> known_;
};

/// The program inside checks how a state's sizes fit its inputs, so outside they are only bounded.
Delegated::State held_state(const fb::State& state, const CalleeSizes& sizes, ir::Builder& builder) {
  const std::string prefix = builder.origin() != nullptr ? builder.origin()->name + "." : "";
  const fb::Port& port = *state.current();
  ir::Type type{DType{port.dtype()}};
  for (uint32_t axis = 0; axis < port.shape()->size(); ++axis) {
    const fb::Size& now = sizes.stored(port.shape()->Get(axis));
    const fb::Size& next = sizes.stored(state.next()->shape()->Get(axis));
    type.shape.push_back(
        now.op() == fb::SizeOp::Constant
            ? ir::Size(now.min())
            : builder.graph().new_dimension(prefix + port.labels()->Get(axis)->str(),
                                            {0, std::max<int64_t>({now.max(), next.max(), 0})}));
  }
  return {prefix + port.name()->str(), prefix + state.next()->name()->str(), type, type};
}

/// Where only running tells a size: the call gives the outputs' extents, and a second node fetches them.
ir::Values call_then_fetch(ir::Builder& builder, Delegated op, const ir::Values& inputs,
                           const fb::Method& method, CalleeSizes& sizes) {
  op.late_outputs = static_cast<int>(method.outputs()->size());
  op.types = {{DType::kInt64, {op.late_outputs, static_cast<int64_t>(kMaxRank)}}};
  const ir::Value extents = builder.add_one(std::move(op), inputs);
  std::map<int, ir::Size> read;
  DelegatedOutputs fetch;
  for (const fb::Port* port : *method.outputs()) {
    const int64_t row = std::ssize(fetch.types);
    ir::Shape& shape = fetch.types.emplace_back(ir::Type{DType{port->dtype()}}).shape;
    for (const int size : *port->shape()) {
      if (!sizes.find(size) && !read.contains(size)) {
        const ir::Value extent = slice(pick(extents, 0, row), 0, std::ssize(shape), 1);
        read[size] = to_sizes(extent, {0, std::max<int64_t>(sizes.stored(size).max(), 0)}).front();
      }
      shape.push_back(read.contains(size) ? read.at(size) : *sizes.find(size));
    }
  }
  return builder.add(std::make_shared<DelegatedOutputs>(fetch), {extents});
}

}  // namespace

ir::Values call_program(ir::Builder& builder, const ir::Tensor& file, int64_t method_index,
                        const ir::Values& inputs) {
  NestedPart part;
  Delegated op;
  op.backend = kNestedProgram;
  op.blob = nested_blob(file, method_index, part);
  op.contents = Digest::of(std::vector<uint64_t>{part.file.identity, part.method});
  const fb::Method& method = *at(part.file.metadata->methods(), method_index);
  if (inputs.size() != method.inputs()->size())
    fail("the program takes {} inputs, but got {}", method.inputs()->size(), inputs.size());
  CalleeSizes sizes(builder, method);
  for (uint32_t i = 0; i < inputs.size(); ++i) sizes.bind(*method.inputs()->Get(i), inputs[i]);

  for (const fb::State* state : *method.states()) op.states.push_back(held_state(*state, sizes, builder));
  if (!op.states.empty()) op.number = static_cast<int>(builder.graph().all_nodes().size());
  for (const fb::Step* step : *method.steps())
    op.total_flops = op.total_flops + sizes.find(step->flops()).value_or(0);

  for (const fb::Port* port : *method.outputs()) {
    ir::Type& type = op.types.emplace_back(ir::Type{DType{port->dtype()}});
    for (const int size : *port->shape()) {
      if (!sizes.find(size)) return call_then_fetch(builder, op, inputs, method, sizes);
      type.shape.push_back(*sizes.find(size));
      builder.require_nonnegative(type.shape.back(), "an input is too small for the program");
    }
  }
  return builder.add(std::make_shared<Delegated>(std::move(op)), inputs);
}

bool has_nested_state(const ir::Graph& graph) {
  return any_node(graph.body, [](const ir::Node& node) {
    return node.as<Delegated>() != nullptr && !node.as<Delegated>()->states.empty();
  });
}

}  // namespace ferrule::custom
