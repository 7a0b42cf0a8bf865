// Reshapes and transposes that together leave the elements in their order are one reshape. Einsum and
// channels-last exports are full of these, and they hide a product from what follows it.
#include <algorithm>

#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

/// Whether `views`, the last of them first, keep the row-major order.
bool keeps_order(const std::vector<const Node*>& views) {
  const auto row_major_strides = [](const Shape& shape) {
    return dense_strides(shape, row_major(shape.size()));
  };
  Shape strides = row_major_strides(views.back()->input(0).shape());
  for (size_t i = views.size(); i-- > 0;) {
    const Node& view = *views[i];
    const std::optional<Shape> next =
        view.as<Transpose>() != nullptr
            ? permuted(strides, view.as<Transpose>()->order)
            : reshape_strides(view.input(0).shape(), strides, view.output().shape());
    if (!next) return false;
    strides = *next;
  }
  const Shape& shape = views.front()->output().shape();
  const Shape dense = row_major_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

}  // namespace

Value collapse_views(Rewriter& /*rewriter*/, const Node& node) {
  constexpr size_t kMostViews = 6;
  if (node.as<Reshape>() != nullptr && node.input(0).made_by<Reshape>() != nullptr)
    return reshape(node.input(0).node()->input(0), node.output().shape());
  std::vector<const Node*> views;
  for (const Node* view = &node; view != nullptr && views.size() < kMostViews; view = view->input(0).node()) {
    if (view->as<Reshape>() == nullptr && view->as<Transpose>() == nullptr) break;
    views.push_back(view);
  }
  // A lone transpose stays, since it tells a backend more about axes than a reshape would.
  for (; views.size() >= 3; views.pop_back()) {
    const auto turns =
        std::ranges::count_if(views, [](const Node* v) { return v->as<Transpose>() != nullptr; });
    if (turns >= 2 && keeps_order(views)) return reshape(views.back()->input(0), node.output().shape());
  }
  return {};
}

}  // namespace ferrule::passes
