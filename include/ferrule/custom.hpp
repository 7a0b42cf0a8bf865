// Operators and passes of your own. Every function throws ferrule::Error, and a rule may throw any
// std::exception to refuse what it was given.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/compiler.hpp"
#include "ferrule/kernel.h"

namespace ferrule::ir {
class Size;
class Value;
struct Node;
}  // namespace ferrule::ir

namespace ferrule::custom {

// ---- Sizes and types ----

/// An integer, or a formula over the model's dimensions. Sizes that compare unequal may still be equal in a
/// call.
class FERRULE_CXX_API Size {
 public:
  Size(int64_t fixed = 0);  // NOLINT(google-explicit-constructor): 2 * n reads best.

  std::optional<int64_t> fixed() const;
  std::string to_string() const;

 private:
  friend struct SizeAccess;

  std::shared_ptr<const ir::Size> formula_;
};

FERRULE_CXX_API bool operator==(const Size& a, const Size& b);
FERRULE_CXX_API Size operator+(const Size& a, const Size& b);
FERRULE_CXX_API Size operator-(const Size& a, const Size& b);
FERRULE_CXX_API Size operator*(const Size& a, const Size& b);
/// Rounds down.
FERRULE_CXX_API Size operator/(const Size& a, const Size& b);
FERRULE_CXX_API Size minimum(const Size& a, const Size& b);
FERRULE_CXX_API Size maximum(const Size& a, const Size& b);

/// For use in a rule. It fails now if the two differ, and if that cannot be told, in each call where they do.
/// `what` names them, as "the widths".
FERRULE_CXX_API Size require_equal(const Size& a, const Size& b, std::string_view what);

struct Type {
  ferrule_dtype dtype = FERRULE_FLOAT32;
  std::vector<Size> shape;
};

using Attribute = std::variant<std::monostate, bool, int64_t, ferrule_dtype, std::vector<int64_t>, double,
                               std::vector<double>, std::string>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// ---- Operators ----

/// Gives the results' types. An input that was left out is empty.
using SizeRule = std::function<std::vector<Type>(std::span<const std::optional<Type>> inputs,
                                                 const Attributes& attributes)>;

struct Operator {
  /// As torch.library writes it: "acme::scale(Tensor x, float factor=2.0) -> Tensor". The tensors are its
  /// inputs and the rest its attributes. It also serves the ONNX node "scale" of the domain "acme".
  std::string schema;
  SizeRule sizes;
  /// Null where programs are only compiled.
  ferrule_kernel kernel = nullptr;
  /// Lasts as long as the process.
  void* context = nullptr;
};

/// Holds for the rest of the process. It replaces an earlier one of that name, except in programs that are
/// already loaded.
FERRULE_CXX_API void register_operator(Operator op);

/// For ferrule_load_options: the built-in backends, and one for each registered kernel.
FERRULE_CXX_API std::vector<const ferrule_backend*> backends();

// ---- Passes ----

class Node;
class PassRun;

/// A tensor of the graph. Like a Node, it may be used until its pass ends.
class FERRULE_CXX_API Value {
 public:
  Type type() const;
  /// A row-major copy; nothing unless it is a constant.
  std::optional<ConstantInput> constant() const;
  /// Nothing for a constant, or an input of the graph or of a loop.
  std::optional<Node> producer() const;
  std::vector<Node> users() const;
  /// Whether the graph, a branch or a loop returns it.
  bool is_result() const;
  /// Unique within the graph.
  size_t id() const;

  friend bool operator==(const Value& a, const Value& b) { return a.id() == b.id(); }

 private:
  friend class PassRun;

  Value(std::weak_ptr<PassRun> run, size_t id) : run_(std::move(run)), id_(id) {}

  std::weak_ptr<PassRun> run_;
  size_t id_;
};

class FERRULE_CXX_API Node {
 public:
  /// As "matmul", "relu" or "acme::scale". docs/custom.md lists them, with their inputs and attributes.
  std::string op() const;
  Attributes attributes() const;
  /// One that was left out is empty.
  std::vector<std::optional<Value>> inputs() const;
  std::vector<Value> outputs() const;
  /// The node of the source model that it is a part of, and that node's operator.
  std::string source_name() const;
  std::string source_op() const;

 private:
  friend class PassRun;

  Node(std::weak_ptr<PassRun> run, const ir::Node* node) : run_(std::move(run)), node_(node) {}

  std::weak_ptr<PassRun> run_;
  const ir::Node* node_;
};

struct Argument {
  using List = std::vector<Argument>;

  template <class T>
  requires(!std::is_same_v<T, Argument>) Argument(T given)  // NOLINT(google-explicit-constructor)
      : value(std::move(given)) {}

  std::variant<std::monostate, bool, int64_t, double, std::string, ferrule_dtype, Size, Value, List> value;
};

/// Builds a replacement, right after the node that the rule is looking at.
class FERRULE_CXX_API Rewriter {
 public:
  /// `target` is an overload in PyTorch's table, as "aten::add.Tensor", or a registered operator.
  std::vector<Value> call(std::string_view target, const std::vector<Argument>& arguments,
                          const std::vector<std::pair<std::string, Argument>>& keywords = {}) const;
  /// Copies it.
  Value constant(const ferrule_tensor& tensor) const;

 private:
  friend class PassRun;

  explicit Rewriter(std::weak_ptr<PassRun> run) : run_(std::move(run)) {}

  std::weak_ptr<PassRun> run_;
};

struct Pass {
  std::string name;
  /// Sees each node once, in order, with its inputs already rewritten. It returns a value of the same type
  /// for each of the node's outputs, or none to leave the node.
  std::function<std::vector<Value>(const Node& node, const Rewriter& rewriter)> rule;
  /// The one of rewrite_names() that it follows. By default it comes before them all.
  std::string after = {};
};

/// Like their namesakes in compiler.hpp. The passes run even where `options` turn the optional rewrites off.
FERRULE_CXX_API Program compile(std::span<const Source> sources, const CompileOptions& options,
                                std::span<const Pass> passes,
                                const ferrule_load_options* load_options = nullptr);
FERRULE_CXX_API void compile_to_file(std::span<const Source> sources, const std::filesystem::path& output,
                                     const CompileOptions& options, std::span<const Pass> passes);

}  // namespace ferrule::custom
