// Makes a graph of PyTorch's operators by hand. Every function throws ferrule::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/compiler.hpp"
#include "ferrule/signature.hpp"

namespace ferrule {

/// A tensor's type without its values.
struct TensorSpec {
  ferrule_dtype dtype = FERRULE_FLOAT32;
  std::vector<Extent> shape = {};
};

/// A graph of PyTorch's operators, with its signature and its tensors. It never changes.
class FERRULE_CXX_API AtenProgram {
 public:
  struct Input {
    InputKind kind;
    std::string target;
    TensorSpec type;
  };

  struct Output {
    OutputKind kind;
    /// A user output's name, or else the input that takes the value.
    std::string target;
  };

  explicit AtenProgram(std::shared_ptr<const aten::Program> graph) : graph_(std::move(graph)) {}

  std::vector<Input> input_specs() const;
  std::vector<Output> output_specs() const;
  /// Copies of the parameters and buffers; and of the constant tensors.
  std::map<std::string, ConstantInput> state_dict() const;
  std::map<std::string, ConstantInput> constants() const;

  /// A line for each input, node and output, with its type.
  std::string to_string() const;
  /// What compile() takes.
  Source source() const { return {.path = {}, .bytes = {}, .method = {}, .graph = graph_}; }
  /// For code that has the compiler's own headers: see import/aten/program.h.
  const std::shared_ptr<const aten::Program>& graph() const { return graph_; }

 private:
  std::shared_ptr<const aten::Program> graph_;
};

enum class IrMode : uint8_t {
  /// Only functional core operators.
  kEdge,
  /// Any operator that Ferrule has.
  kAten,
};

/// For one thread at a time. A call that fails leaves the builder as it was.
class FERRULE_CXX_API ProgramBuilder {
 public:
  /// An input of the graph, or what a node gives.
  class Value {
   public:
    enum class Kind : uint8_t { kNone, kTensor, kBool, kInteger, kReal, kList, kComplex };

    struct Type {
      Kind kind = Kind::kNone;
      /// An extent that varies is a formula over dimensions.
      TensorSpec tensor = {};
      /// Of a list.
      size_t length = 0;
      /// As "float32[batch, 3]".
      std::string text = {};
    };

    const std::string& name() const { return name_; }
    const Type& type() const { return type_; }

   private:
    friend class ProgramBuilder;

    Value(std::shared_ptr<const void> owner, std::string name, Type type)
        : owner_(std::move(owner)), name_(std::move(name)), type_(std::move(type)) {}

    std::shared_ptr<const void> owner_;
    std::string name_;
    Type type_;
  };

  /// None, a number, a string, an element type, a value, a list, or a graph for an operator such as cond.
  /// Where a size is wanted, a string stands for an extent of an earlier value, as its shape spells it.
  struct Argument {
    using List = std::vector<Argument>;

    // NOLINTBEGIN(google-explicit-constructor): arguments are written as they are in Python.
    Argument(std::nullopt_t none) : value(none) {}
    Argument(bool flag) : value(flag) {}
    template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
    Argument(T integer) : value(static_cast<int64_t>(integer)) {}
    Argument(double real) : value(real) {}
    Argument(const char* text) : value(std::string(text)) {}
    Argument(std::string text) : value(std::move(text)) {}
    Argument(const Extent& extent) {
      std::visit([this](const auto& held) { value = held; }, extent);
    }
    Argument(ferrule_dtype dtype) : value(dtype) {}
    Argument(Value given) : value(std::move(given)) {}
    Argument(AtenProgram graph) : value(std::move(graph)) {}
    Argument(List list) : value(std::move(list)) {}
    /// Braces always make a list, also of one element or of none.
    Argument(std::initializer_list<Argument> list) : value(List(list)) {}
    // NOLINTEND(google-explicit-constructor)

    std::variant<List, std::nullopt_t, bool, int64_t, double, std::string, ferrule_dtype, Value, AtenProgram>
        value;
  };

  using Arguments = std::vector<Argument>;
  using Keywords = std::vector<std::pair<std::string, Argument>>;

  /// The edge mode lets the operators in `exceptions` pass. A name without an overload covers them all.
  explicit ProgramBuilder(IrMode mode = IrMode::kEdge, std::vector<std::string> exceptions = {});
  ProgramBuilder(ProgramBuilder&& other) noexcept;
  ProgramBuilder& operator=(ProgramBuilder&& other) noexcept;
  ~ProgramBuilder();

  /// A user input. Axes of one name are equal. `dims` bounds dimensions that it is the first to name.
  Value placeholder(const std::string& name, const TensorSpec& type,
                    const std::map<std::string, Bounds>& dims = {});
  /// Copies the values, except that a user input takes only their type and shape.
  Value placeholder(const std::string& name, const ferrule_tensor& value, InputKind kind);

  /// `op` is an overload, as "aten::add.Tensor" or "aten.relu.default", or a name alone, as "add", for the
  /// overload that the arguments fit. Infers the result's type at once.
  Value call_operator(std::string_view op, const Arguments& args, const Keywords& kwargs = {});
  /// Calls a method of a compiled program, which is embedded with its delegates, and gives its outputs as a
  /// list. Each such node has a state of its own, under the node's name, a dot and the inner name.
  Value call_program(const Program& program, const std::vector<Value>& inputs, size_t method = 0);
  /// One result of an operator that gives several.
  Value call_getitem(const Value& value, int64_t key);

  /// Ends the graph. By default each value is a user output, under its own name. A mutation's target is the
  /// buffer or the user input that takes the value; a user output's, unless it is empty, is its name.
  void output(const std::vector<Value>& values, const std::vector<OutputKind>& kinds = {},
              const std::vector<std::string>& targets = {});

  /// In the edge mode, fails with every node that is no functional core operator.
  AtenProgram get_program() const;
  /// The same after the compiler's rewrites, in functional core operators. Its nodes are not the builder's.
  AtenProgram get_edge_program() const;

 private:
  class Draft;

  std::unique_ptr<Draft> draft_;
};

}  // namespace ferrule
