#include "backends/cpu/compile/product.h"

#include <algorithm>

namespace ferrule::cpu {

using namespace ir;

std::string Product::attributes() const {
  const std::string plain = (conv ? conv->attributes() : "matmul") + " " + activation.to_string();
  if (!narrow) return plain;
  return fmt::format("{} {} nibbles={} block={} {} y_zero={} may_rescale={}", plain,
                     fb::EnumNameNarrowForm(narrow->form), narrow->has_nibbles, narrow->block,
                     name_of(type.dtype), narrow->y_zero, narrow->may_rescale);
}

std::optional<ProductCall> as_product(const Node* node) {
  if (node == nullptr) return std::nullopt;
  ProductCall call{{}, node->inputs};
  call.inputs.resize(Product::kInputCount);
  if (const auto* product = node->as<Product>()) {
    call.op = *product;
    return call;
  }
  if (node->as<Conv>() != nullptr) {
    call.op.conv = std::static_pointer_cast<const Conv>(node->op);
  } else if (node->as<MatMul>() == nullptr || node->output().dtype() != DType::kFloat32 ||
             node->input(1).constant() == nullptr || node->input(1).rank() != 2) {
    return std::nullopt;
  }
  call.op.type = node->output().type();
  call.op.product_flops = node->op->flops(*node);
  return call;
}

std::string ProductChain::attributes() const {
  std::string text;
  for (const Product& stage : stages) text += (text.empty() ? "" : "; ") + stage.attributes();
  return text;
}

Shape ProductChain::sizes() const {
  Shape all;
  for (const Product& stage : stages) std::ranges::copy(stage.sizes(), std::back_inserter(all));
  return all;
}

Size ProductChain::flops(const Node& /*node*/) const {
  Size total;
  for (const Product& stage : stages) total = total + stage.product_flops;
  return total;
}

bool keeps_positions(const Conv& conv) {
  return !conv.transposed && std::ranges::all_of(conv.windows, [](const Window& window) {
    const int64_t half = window.size / 2 * window.dilation;
    return window.size % 2 == 1 && window.stride == 1 && window.pad_before == half &&
           window.pad_after == half && !window.count;
  });
}

bool is_pointwise(const Conv& conv) {
  return keeps_positions(conv) &&
         std::ranges::all_of(conv.windows, [](const Window& window) { return window.size == 1; });
}

}  // namespace ferrule::cpu
