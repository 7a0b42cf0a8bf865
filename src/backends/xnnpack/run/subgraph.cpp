#include "backends/xnnpack/run/subgraph.h"

#include <algorithm>

#include "base/checked.h"
#include "format/formulas.h"

namespace ferrule::xnnpack {
namespace {

using blob::Kind;

bool has_weights(Kind kind) { return kind >= Kind::PRelu && kind <= Kind::Deconv; }

uint32_t operand_count(Kind kind) {
  if (kind <= Kind::Max || kind == Kind::PRelu) return 2;
  return has_weights(kind) ? 3 : 1;
}

bool has_windows(Kind kind) {
  return kind == Kind::Conv || kind == Kind::Deconv || kind == Kind::MaxPool || kind == Kind::AveragePool;
}

}  // namespace

bool Subgraph::load(std::span<const std::byte> bytes, const Allocator& allocator, Status& status) {
  constexpr size_t kPrefix = sizeof(flatbuffers::uoffset_t);
  const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
  const int64_t metadata_bytes =
      bytes.size() < kAlignment ? 0 : int64_t{kPrefix} + flatbuffers::GetPrefixedSize(start);
  const int64_t data_offset = round_up(metadata_bytes, kAlignment);
  if (metadata_bytes == 0 || metadata_bytes >= int64_t{FLATBUFFERS_MAX_BUFFER_SIZE} ||
      data_offset > std::ssize(bytes))
    return damaged(status, "its XNNPACK subgraph is cut off");
  constexpr uint32_t kMaxDepth = 16;
  flatbuffers::Verifier verifier(start, static_cast<size_t>(metadata_bytes), kMaxDepth,
                                 static_cast<uint32_t>(metadata_bytes));
  if (!blob::VerifySizePrefixedSubgraphBuffer(verifier))
    return damaged(status, "its XNNPACK subgraph is malformed");
  stored_ = blob::GetSizePrefixedSubgraph(start);
  data_ = bytes.subspan(static_cast<size_t>(data_offset));
  if (!homes_.allocate(allocator, stored_->tensors()->size(), status) ||
      !stages_.allocate(allocator, stored_->nodes()->size(), status))
    return false;
  if (const char* fault = find_fault()) return damaged(status, fault);

  const ferrule_load_options options{
      .struct_size = sizeof(options), .allocator = &allocator, .paging = FERRULE_LAZY_PAGES};
  ferrule_program* program = nullptr;
  ferrule_status inner;
  if (ferrule_program_load_memory(data_.data() + stored_->cpu_form_offset(),
                                  static_cast<size_t>(stored_->cpu_form_bytes()), &options, &program,
                                  &inner) != FERRULE_OK)
    return relay(inner, status);
  cpu_form_.reset(program);
  return true;
}

const char* Subgraph::find_fault() {
  if (!has_sound_sizes(*stored_->formulas()) || stored_->formulas()->segments()->size() != 0)
    return "a size's formula in an XNNPACK subgraph is wrong";
  if (stored_->input_count() > homes_.size()) return "an XNNPACK subgraph lacks an input";
  for (int i = 0; i < std::ssize(homes_); ++i) {
    const bool is_input = static_cast<uint32_t>(i) < stored_->input_count();
    if (!is_sound(tensor(i)) || (is_input && constant(i) != nullptr))
      return "a tensor of an XNNPACK subgraph is wrong";
    if (is_input || constant(i) != nullptr)
      homes_[static_cast<size_t>(i)] = {.owner = i, .is_kept = is_input};
  }
  for (int i = 0; i < static_cast<int>(stored_->nodes()->size()); ++i) {
    if (!is_sound(node(i))) return "a node of an XNNPACK subgraph is wrong";
    place(i);
  }
  for (const int output : *stored_->outputs()) {
    if (!is_defined(output)) return "an output of an XNNPACK subgraph is wrong";
    note_read(output, -1);
  }
  // XNNPACK drops the memory of a value that nothing reads, but still runs the node that writes it.
  for (Home& home : homes_) home.is_kept = home.is_kept || (home.stage >= 0 && !home.is_read);

  const auto is_constant = [this](int index) { return is_defined(index) && constant(index) != nullptr; };
  if (!is_in_data(stored_->cpu_form_offset(), stored_->cpu_form_bytes()) ||
      !std::all_of(stored_->cpu_form_weights()->begin(), stored_->cpu_form_weights()->end(), is_constant))
    return "the CPU form of an XNNPACK subgraph is wrong";
  return nullptr;
}

bool Subgraph::is_size(int index) const {
  return static_cast<uint32_t>(index) < stored_->formulas()->sizes()->size();
}

bool Subgraph::is_defined(int tensor) const {
  return static_cast<size_t>(tensor) < homes_.size() && home(tensor).owner >= 0;
}

bool Subgraph::is_in_data(int64_t offset, int64_t bytes) const {
  return offset >= 0 && offset % int64_t{kAlignment} == 0 && bytes >= 0 &&
         saturating_add(offset, bytes) <= std::ssize(data_) - kSlackBytes;
}

bool Subgraph::is_sound(const blob::Tensor& tensor) const {
  int64_t bytes = sizeof(float);
  for (const int size : *tensor.shape()) {
    if (!is_size(size)) return false;
    const fb::Size& formula = *at(stored_->formulas()->sizes(), size);
    if (tensor.offset() >= 0 && (formula.op() != fb::SizeOp::Constant || formula.min() < 0)) return false;
    bytes = saturating_mul(bytes, formula.min());
  }
  return tensor.shape()->size() <= kMaxAxes && (tensor.offset() < 0 || is_in_data(tensor.offset(), bytes));
}

bool Subgraph::is_sound(const blob::Node& node) const {
  if (node.kind() > Kind::MAX || node.inputs()->size() != operand_count(node.kind()) ||
      static_cast<size_t>(node.output()) >= homes_.size() || is_defined(node.output()) || node.groups() < 1 ||
      node.windows()->size() != (has_windows(node.kind()) ? 2 : 0) || node.sizes()->size() > kMaxAxes ||
      (node.is_watched() && node.kind() == Kind::Reshape))
    return false;
  for (uint32_t i = 0; i < node.inputs()->size(); ++i) {
    const int input = node.inputs()->Get(i);
    if (!is_defined(input) || (i > 0 && has_weights(node.kind()) && constant(input) == nullptr)) return false;
  }
  for (const blob::Window* window : *node.windows()) {
    if (std::min({window->size(), window->stride(), window->dilation()}) < 1 ||
        !is_size(window->pad_before()))
      return false;
  }
  constexpr uint8_t kAxes[kMaxAxes] = {0, 1, 2, 3, 4, 5};
  return std::all_of(node.sizes()->begin(), node.sizes()->end(),
                     [this](int size) { return is_size(size); }) &&
         (node.kind() != Kind::Transpose ||
          std::is_permutation(kAxes, kAxes + node.sizes()->size(), node.order()->data(),
                              node.order()->data() + node.order()->size()));
}

void Subgraph::place(int node_index) {
  const blob::Node& placed = node(node_index);
  const bool is_transpose = placed.kind() == Kind::Transpose;
  if (node_index == 0 || is_transpose || node(node_index - 1).kind() == Kind::Transpose)
    stages_[stage_count_++].first_node = node_index;
  stages_[stage_count_ - 1].end_node = node_index + 1;
  const int stage = static_cast<int>(stage_count_) - 1;
  for (const int input : *placed.inputs()) note_read(input, stage);

  const Home& source = home(placed.inputs()->Get(0));
  Home& made = homes_[static_cast<size_t>(placed.output())];
  if (placed.kind() == Kind::Reshape && source.stage != stage) {
    made = {.stage = source.stage, .owner = source.owner};
  } else {
    made = {.stage = stage, .owner = placed.output(), .is_kept = is_transpose || placed.is_watched()};
  }
}

void Subgraph::note_read(int tensor, int stage) {
  Home& owner = homes_[static_cast<size_t>(home(tensor).owner)];
  owner.is_read = true;
  owner.is_kept = owner.is_kept || (owner.stage >= 0 && owner.stage != stage);
}

}  // namespace ferrule::xnnpack
