#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "compile/size_list.h"
#include "compile/view.h"
#include "compile/weights.h"
#include "ir/ops/sizes.h"

namespace ferrule {

/// One method of a file, as it is being written: steps go at the end, and lifetimes follow from their use.
class Plan {
 public:
  Plan(std::string name, Weights& weights);

  /// A new buffer in the arena, laid out in `order`.
  View allocate(const ir::Type& type, const ir::Order& order);
  /// A constant among the weights, laid out in `order`.
  View store(const ir::Tensor& constant, const ir::Order& order);
  /// `shape` is that of the tensor that the weight produces.
  View store(PendingWeight weight, DType dtype, const ir::Shape& shape);
  int add_weight(PendingWeight weight);

  /// Fills in `port`, and gives its buffer. The kind's `index` says which input, output or state it is.
  View add_port(fb::PortT& port, const std::string& name, const ir::Type& type, fb::BufferKind kind,
                size_t index);
  /// For a port without a buffer.
  void describe_port(fb::PortT& port, const std::string& name, const ir::Type& type);

  /// The view's number in the file. Its buffer is alive from here, if not before.
  int add_tensor(const View& view);

  struct Step {
    fb::KernelUnion kernel;
    std::vector<View> inputs;
    std::vector<View> outputs;
    ir::Shape sizes;
    ir::Size flops;
    const ir::Origin* origin = nullptr;
  };
  void add_step(Step step);
  void add_check(const ir::Check& check);

  /// Each of these ends the segment, so that later steps see the dimensions' new values.
  void bind(const ir::Size& dimension, const View& scalar);
  void bind(const std::vector<std::pair<ir::Size, ir::Size>>& dimensions_and_values);

  /// Ends the segment, and begins the one that it leads to. Returns the one that ended, which may be
  /// redirected.
  fb::SegmentT& end_segment();
  /// Likewise, but the next is taken only if `condition` holds: set `otherwise` on the result.
  fb::SegmentT& end_segment(const View& condition);
  /// Later steps run once nothing else can fail.
  void begin_commit();
  int segment() const { return static_cast<int>(method_->segments.size()) - 1; }

  /// When the next step runs.
  int time() const { return static_cast<int>(method_->steps.size()) + 1; }
  /// What was made before `start` and used since is needed again on a loop's next pass.
  void keep_alive_through_loop(int start);

  SizeList& sizes() { return sizes_; }
  fb::MethodT& method() { return *method_; }
  std::unique_ptr<fb::MethodT> finish();

 private:
  struct Buffer {
    fb::BufferKind kind;
    int index;
    ir::Size bytes;
    int first = -1;
    int last = -1;
  };

  View add_buffer(fb::BufferKind kind, int index, const ir::Type& type, const ir::Order& order);
  fb::SegmentT& open_segment();

  std::unique_ptr<fb::MethodT> method_;
  Weights& weights_;
  SizeList sizes_;
  std::vector<Buffer> buffers_;
  std::map<std::vector<int>, int> tensors_;
  std::map<Digest, int> checked_in_segment_;
};

}  // namespace ferrule
