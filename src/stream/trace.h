#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "stream/length.h"
#include "stream/stage.h"

namespace ferrule::stream {

/// Follows time from the streamed inputs through a graph's nodes. Refuses a node that needs the whole signal.
///
/// The graph's body must be empty. The nodes that have nothing to do with the signal are put back into it,
/// with the few more that the stages need.
class Trace {
 public:
  Trace(ir::Builder& builder, std::span<ir::Node* const> nodes, SignalLength length);

  Stages& stages() { return stages_; }
  /// kNoStage unless the value is streamed.
  int stage_of(ir::Value value) const;
  /// Whether the value is not streamed, and yet depends on the signal's length.
  bool varies(ir::Value value) const { return varying_.contains(value.id()); }
  /// The nodes that work on a recurrent layer's last state, and so run after the stages.
  const std::vector<ir::Node*>& closing_nodes() const { return closing_nodes_; }
  /// The samples after which every stride has come round.
  int64_t period() const { return period_; }

  /// Adds a stage without `start` positions at the start of another, and with `tail` more at its end.
  int crop(int source, int64_t start, int64_t tail);

 private:
  using Apply = decltype(Stage::apply);

  // trace.cpp: what any operator may do.
  void visit(ir::Node& node);
  void visit_unstreamed(ir::Node& node, const ir::Values& used);
  void follow(const ir::Node& node);
  bool follow_kept(const ir::Node& node, const ir::AxisMap& links);
  int follow_reshape(const ir::Node& node, int source);
  ir::Type type_of(ir::Value value, int time_axis);
  Operand plain(ir::Value value) const;
  const Stage& at(int stage) const { return stages_[static_cast<size_t>(stage)]; }
  int add(Stage stage);
  /// Adds a stage that has the type and layout of `source`, its first operand.
  int add_like(int source, const Reach& reach, Apply apply, const ir::Values& others = {});

  // trace_time.cpp: operators that work along the time axis.
  int follow_along_time(const ir::Node& node);
  int follow_slice(const ir::Node& node, int source);
  int follow_frames(const ir::Node& node, int source);
  int follow_pad(const ir::Node& node, int source);
  int follow_concat(const ir::Node& node);
  int follow_window(const ir::Node& node, int source);
  int follow_transposed(const ir::Node& node, int source);
  int follow_resize(const ir::Node& node, int source);
  int follow_recurrent(const ir::Node& node, int source);
  int pad_start(int source, int64_t count, PadKind kind, ir::Value filling = {});
  int retype(int stage, const ir::Node& node);

  ir::Builder& builder_;
  SignalLength length_;
  Stages stages_;
  std::map<size_t, int> stage_of_;
  std::set<size_t> varying_;
  /// Values that follow from a recurrent layer's last state, with that layer.
  std::map<size_t, const ir::Node*> summaries_;
  std::vector<ir::Node*> closing_nodes_;
  int64_t period_ = 1;
  /// Of all the stages together, in samples.
  int64_t reach_ = 0;
};

}  // namespace ferrule::stream
