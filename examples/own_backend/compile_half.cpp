#include <algorithm>
#include <map>

#include "compile/backend.h"
#include "ir/ops/matmul.h"
#include "sparse.h"

namespace sparse {
namespace {

namespace ir = ferrule::ir;

template <class T>
void append(std::vector<std::byte>& blob, const T& words) {
  const auto* first = reinterpret_cast<const std::byte*>(&words);
  blob.insert(blob.end(), first, first + sizeof(words));
}

/// False if its size varies, or does not fit a word.
bool is_countable(ir::Value value) {
  const ir::Size count = ir::product(value.shape());
  return count.is_constant() && count.constant() > 0 && count.constant() <= UINT32_MAX;
}

void append_product(std::vector<std::byte>& blob, const ir::Node& node, uint32_t source) {
  const ir::Tensor& matrix = *node.input(1).constant();
  const std::vector<double> weights = matrix.reals();
  const auto depth = static_cast<uint32_t>(matrix.shape()[0]);
  const auto columns = static_cast<uint32_t>(matrix.shape()[1]);
  const auto rows = static_cast<uint32_t>(ir::product(node.input(0).shape()).constant() / depth);
  std::vector<uint32_t> ends;
  std::vector<Entry> entries;
  for (size_t column = 0; column < columns; ++column) {
    for (uint32_t row = 0; row < depth; ++row) {
      const auto weight = static_cast<float>(weights[size_t{row} * columns + column]);
      if (weight != 0) entries.push_back({row, weight});
    }
    ends.push_back(static_cast<uint32_t>(entries.size()));
  }
  append(blob, Product{source, rows, depth, columns, static_cast<uint32_t>(entries.size())});
  for (const uint32_t end : ends) append(blob, end);
  for (const Entry& entry : entries) append(blob, entry);
}

class Compiler final : public ferrule::CompileBackend {
 public:
  std::string name() const override { return kName; }

  /// Users read these reasons in the reports of `compile` and `inspect`.
  std::optional<std::string> refusal(const ir::Node& node) const override {
    if (node.as<ir::MatMul>() == nullptr) return "it is not a matrix product";
    const ir::Value matrix = node.input(1);
    if (matrix.constant() == nullptr || matrix.rank() != 2 || node.input(0).constant() != nullptr)
      return "it is not a tensor times one constant matrix";
    if (matrix.dtype() != ferrule::DType::kFloat32) return "it is not float32";
    if (!is_countable(node.input(0)) || !is_countable(matrix) || !is_countable(node.output()))
      return "its sizes vary, or are 0 or vast";
    const std::vector<double> weights = matrix.constant()->reals();
    if (4 * std::count(weights.begin(), weights.end(), 0.0) < 3 * std::ssize(weights))
      return "under three quarters of its weights are zeros";
    return std::nullopt;
  }

  /// Since it takes no size that varies, a subgraph holds nothing but its products.
  ferrule::CompiledSubgraph compile(ir::Graph& subgraph) const override {
    const ir::Block& body = subgraph.body;
    const auto count = [](const auto& list) { return static_cast<uint32_t>(list.size()); };
    std::map<size_t, uint32_t> tensors;
    for (const ir::Value input : body.parameters) tensors.emplace(input.id(), count(tensors));
    std::vector<const ir::Node*> products;
    for (const ir::Node* node : body.nodes) {
      if (node->as<ir::MatMul>() == nullptr) continue;
      products.push_back(node);
      tensors.emplace(node->output().id(), count(tensors));
    }

    ferrule::CompiledSubgraph compiled;
    append(compiled.blob, Header{kMagic, count(body.parameters), count(body.results), count(products)});
    for (const ir::Value result : body.results) append(compiled.blob, tensors.at(result.id()));
    for (const ir::Node* node : products)
      append_product(compiled.blob, *node, tensors.at(node->input(0).id()));
    return compiled;
  }
};

}  // namespace

std::shared_ptr<const ferrule::CompileBackend> compile_half() { return std::make_shared<Compiler>(); }

}  // namespace sparse
