#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "backends/xnnpack/blob.h"
#include "base/memory.h"
#include "format/file.h"

namespace ferrule::xnnpack {

/// A blob whose numbers all refer to something, cut into stages: each is one transpose, or a run of other
/// nodes, which becomes one runtime of XNNPACK. Shapes are checked once they are known.
class Subgraph {
 public:
  struct Stage {
    int first_node = 0;
    int end_node = 0;
  };

  /// Where a tensor's elements are.
  struct Home {
    /// The stage that writes them, or -1 for an input or a constant.
    int stage = -1;
    /// The tensor itself, or one of which it is a reshape that needs no copy.
    int owner = -1;
    /// Whether they outlast the stage, in memory of ours.
    bool is_kept = false;
    bool is_read = false;
  };

  [[nodiscard]] bool load(std::span<const std::byte> bytes, const Allocator& allocator, Status& status);

  const blob::Subgraph& stored() const { return *stored_; }
  const blob::Node& node(int index) const { return *at(stored_->nodes(), index); }
  const blob::Tensor& tensor(int index) const { return *at(stored_->tensors(), index); }
  size_t tensor_count() const { return homes_.size(); }
  const Home& home(int tensor) const { return homes_[static_cast<size_t>(tensor)]; }
  std::span<const Stage> stages() const { return {stages_.data(), stage_count_}; }
  /// Null unless it is a constant.
  const std::byte* constant(int index) const {
    return tensor(index).offset() >= 0 ? data_.data() + tensor(index).offset() : nullptr;
  }
  const ferrule_program* cpu_form() const { return cpu_form_.get(); }

 private:
  struct DestroyProgram {
    void operator()(ferrule_program* program) const { ferrule_program_destroy(program); }
  };

  const char* find_fault();
  bool is_size(int index) const;
  bool is_defined(int tensor) const;
  bool is_in_data(int64_t offset, int64_t bytes) const;
  bool is_sound(const blob::Tensor& tensor) const;
  bool is_sound(const blob::Node& node) const;
  void place(int node_index);
  void note_read(int tensor, int stage);

  const blob::Subgraph* stored_ = nullptr;
  std::span<const std::byte> data_;
  Array<Home> homes_;
  Array<Stage> stages_;
  size_t stage_count_ = 0;
  std::unique_ptr<ferrule_program, DestroyProgram> cpu_form_;
};

/// Passes on the failure of a function of runtime.h. Always false.
inline bool relay(const ferrule_status& inner, Status& status) {
  return status.fail(inner.code, std::string_view(inner.message));
}

}  // namespace ferrule::xnnpack
