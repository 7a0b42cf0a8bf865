// Turns nodes into steps. A value is a strided view, so a layout is only a choice of strides: convolutions
// ask for channels last, other operators follow their inputs, and a copy is made only where two needs clash.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "compile/plan.h"
#include "ir/ops.h"

namespace ferrule::cpu {

/// The order in which a step likes a tensor, and which other layouts it takes as well. It takes the order's
/// own.
struct Layout {
  ir::Order order;
  std::function<bool(const View&)> accepts;

  static Layout any(ir::Order order);
  static Layout dense(int rank);
  /// `order` with `axis` moved innermost; it accepts any view whose stride there is 1.
  static Layout with_unit(ir::Order order, int axis);
  static Layout channels_last(int rank) { return with_unit(ir::row_major(static_cast<size_t>(rank)), 1); }
};

class Lowering {
 public:
  Lowering(ir::Graph& graph, Plan& plan, bool fuse);

  /// Emits a block's nodes, whose parameters are defined. Its results are computed into `places` where they
  /// can be.
  void lower(const ir::Block& block, const std::vector<View>& places = {});
  /// Copies each result that is not yet in its place.
  void deliver(const ir::Values& results, const std::vector<View>& places);

  /// Where a value is, in whatever layout. An absent value gives an absent view.
  View read(ir::Value value);
  /// The same in a layout that suits, which may take a copy.
  View read(ir::Value value, const Layout& layout);
  /// Finds a place for a node's output: where a later concatenation or the caller wants it, if that suits.
  View write(ir::Value value, const Layout& layout);
  void define(ir::Value value, View view) { views_[value.id()] = std::move(view); }
  /// Notes that the dimensions in a shape have values from here on.
  void mark_bound(const ir::Shape& shape);

  /// The order that a node's output takes from its largest input, by way of the operator's axis map.
  ir::Order following_order(const ir::Node& node);
  bool is_used(ir::Value value) const { return uses_[value.id()] > 0; }
  bool has_one_use(ir::Value value) const { return uses_[value.id()] == 1; }
  /// Whether a value fills a buffer that nothing else looks at, and that its block sets anew each time it
  /// runs.
  bool owns_buffer(ir::Value value) const { return owners_.contains(value.id()); }
  void mark_owner(ir::Value value) { owners_.insert(value.id()); }

  /// Where a scatter's data lies in a state that is patched, and in its next value.
  struct Patch {
    View current;
    View next;
  };
  void patch(ir::Value scattered, Patch patch) { patches_.emplace(scattered.id(), std::move(patch)); }
  /// Null unless the scatter that makes this value patches a state.
  const Patch* patch_of(ir::Value scattered) const;
  /// The view, or a copy of it if the commit would overwrite it.
  View kept_until_commit(const View& view);
  /// Has `emit_steps` called once all else is lowered, for steps that change a state in place.
  void at_commit(std::function<void()> emit_steps) { commits_.emplace_back(node_, std::move(emit_steps)); }
  void commit();

  template <class Attributes>
  void emit(Attributes attributes, std::vector<View> inputs, std::vector<View> outputs,
            ir::Shape sizes = {}) {
    fb::KernelUnion kernel;
    kernel.Set(std::move(attributes));
    plan_.add_step({std::move(kernel), std::move(inputs), std::move(outputs), std::move(sizes),
                    std::exchange(flops_, 0), node_->origin.get()});
  }
  /// For a step that only makes an operand ready, and leaves its node's FLOPs to the next.
  template <class Attributes>
  void emit_unmetered(Attributes attributes, std::vector<View> inputs, std::vector<View> outputs) {
    const ir::Size flops = std::exchange(flops_, 0);
    emit(std::move(attributes), std::move(inputs), std::move(outputs));
    flops_ = flops;
  }
  /// `to` has the shape that `from` has at run time.
  void copy(const View& from, const View& to);
  /// Charges the next step with these in place of its node's.
  void set_flops(const ir::Size& flops) { flops_ = flops; }
  /// Panels of `matrices` [G, K..., N], which is `weights` reshaped and then transposed.
  View pack(ir::Value weights, const ir::Shape& shape, const ir::Order& order);
  View pack(const ir::Tensor& weights, const ir::Shape& shape, const ir::Order& order);

  bool fuses() const { return fuse_; }
  Plan& plan() { return plan_; }
  ir::Graph& graph() { return graph_; }

 private:
  std::optional<View> destination(ir::Value value, const ir::Order& order);
  std::optional<View> destination_through(const ir::Node& user, ir::Value value, const ir::Order& order);
  View store(ir::Value constant, const Layout& layout);
  bool is_bound(const ir::Shape& shape) const;

  ir::Graph& graph_;
  Plan& plan_;
  bool fuse_;
  std::vector<int> uses_;
  std::vector<View> views_;
  /// By value: the nodes of its own block that take it, and where its block's caller wants it.
  std::vector<std::vector<const ir::Node*>> users_;
  std::map<size_t, View> places_;
  /// Copies in another layout, made in the present block.
  std::multimap<size_t, View> copies_;
  std::set<size_t> owners_;
  std::map<size_t, Patch> patches_;
  std::vector<std::pair<const ir::Node*, std::function<void()>>> commits_;
  std::set<int> bound_dimensions_;
  ir::Node no_node_;
  const ir::Node* node_ = &no_node_;
  ir::Size flops_;
  int search_depth_ = 0;

  friend View place_concat(Lowering& lowering, const ir::Node& node, const ir::Order& order);
};

/// The buffer of a concatenation, which is placed when the first of its parts, or the node itself, asks.
View place_concat(Lowering& lowering, const ir::Node& node, const ir::Order& order);

/// How a node of one operator becomes steps. Each family's file lists its own.
struct Rule {
  const std::type_info& op;
  void (*lower)(Lowering& lowering, const ir::Node& node);
};

std::vector<Rule> control_rules();
std::vector<Rule> delegate_rules();
std::vector<Rule> elementwise_rules();
std::vector<Rule> movement_rules();
std::vector<Rule> product_rules();
std::vector<Rule> reduction_rules();
std::vector<Rule> selection_rules();
std::vector<Rule> sequence_rules();
std::vector<Rule> transform_rules();

/// A block's nodes, with each check as early as its dimensions have values. A value may be computed into a
/// place whose shape is right only if a later node's check holds.
std::vector<const ir::Node*> with_checks_first(const ir::Block& block);

/// By its last node: the float32 elementwise nodes, in order, that run as one step. Nodes that are in the
/// middle of a chain map to nothing.
using Chains = std::map<const ir::Node*, std::vector<const ir::Node*>>;
Chains find_chains(const ir::Block& block, const std::vector<int>& uses, bool fuse);
void lower_chain(Lowering& lowering, const std::vector<const ir::Node*>& nodes);

bool wants_channels_last(const ir::Node& user, ir::Value value);

/// For a step that takes any strides, but is slow unless its operands' innermost axes agree.
Layout like(ir::Order order, const ir::Shape& shape);

/// A view [N, C, spatial...] as [N, D, H, W, C]; an absent one stays so.
View as_image(const View& view);
/// The windows of such a view, and their padding before and after.
std::vector<fb::Window> image_windows(const std::vector<ir::Window>& windows);
ir::Shape image_padding(const std::vector<ir::Window>& windows, ir::Size ir::Window::*side);

inline fb::Activation to_activation(const ir::Function& function) {
  return {static_cast<uint8_t>(function.kind), function.alpha, function.beta};
}

}  // namespace ferrule::cpu
