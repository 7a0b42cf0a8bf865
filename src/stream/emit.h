#pragma once

#include <map>
#include <utility>

#include "stream/schedule.h"

namespace ferrule::stream {

/// Something that a stage remembers from call to call.
enum class Memory : uint8_t { kHistory, kHidden, kCell };
using MemoryKey = std::pair<size_t, Memory>;

/// The stretch of the signal that a call covers, in samples.
struct Stretch {
  /// 1 if nothing has been computed yet, not even from the zeros before the signal; else 0.
  ir::Size is_first;
  ir::Size from;
  ir::Size to;
};

/// Builds the nodes that take stages over a stretch. A subclass says where their operands and memories are.
class Emitter {
 public:
  Emitter(ir::Builder& builder, const Stages& stages, const Schedule& schedule, Stretch stretch);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  virtual ~Emitter() = default;

  /// Takes a stage's new positions as they are given, as for an input.
  void supply(size_t stage, ir::Value piece);
  /// Computes them. Returns all the outputs of a recurrent layer, and otherwise just them.
  ir::Values emit(size_t stage);
  ir::Value piece(size_t stage) const { return pieces_[stage]; }

 protected:
  /// A value of the source graph that is not streamed.
  virtual ir::Value operand(ir::Value value) = 0;
  virtual ir::Shape shape_of(size_t stage, const ir::Size& positions) const = 0;
  virtual ir::Value recall(const MemoryKey& key, const ir::Type& type) = 0;
  virtual void remember(const MemoryKey& key, ir::Value next) = 0;

  ir::Builder& builder() const { return builder_; }
  const Stages& stages() const { return stages_; }

 private:
  /// In steps.
  struct Progress {
    ir::Size done;
    ir::Size added;
  };

  const Progress& progress(size_t stage);
  ir::Value read(size_t reader, size_t source);
  ir::Values recur(size_t stage, ir::Values operands);

  ir::Builder& builder_;
  const Stages& stages_;
  const Schedule& schedule_;
  Stretch stretch_;
  std::map<size_t, Progress> progress_;
  ir::Values pieces_;
  /// By stage: its history and then its piece, with time on an axis of its own.
  ir::Values buffers_;
};

}  // namespace ferrule::stream
