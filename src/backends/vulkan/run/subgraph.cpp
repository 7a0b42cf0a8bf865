#include "backends/vulkan/run/subgraph.h"

#include <tuple>

#include "backends/vulkan/run/commands.h"
#include "backends/vulkan/run/elements.h"
#include "backends/vulkan/steps.h"
#include "base/checked.h"
#include "base/limits.h"

namespace ferrule::vulkan {

bool Subgraph::open(std::span<const std::byte> blob, Status& status) {
  // The outer file's checksum covers the weights.
  if (!open_file(blob, FERRULE_CHECK_NO_WEIGHTS, file_, status)) return false;
  if (const char* missing = find_unsupported(method()))
    return status.fail(FERRULE_UNSUPPORTED, "this version has no shader for ", missing);
  widths_.resize(method().buffers()->size());
  bool is_sound = true;
  const auto note = [&](const auto* view) {
    is_sound = is_sound && note_width(view->buffer(), view->dtype());
  };
  std::for_each(method().tensors()->begin(), method().tensors()->end(), note);
  std::for_each(method().inputs()->begin(), method().inputs()->end(), note);
  std::for_each(method().outputs()->begin(), method().outputs()->end(), note);
  for (const fb::State* state : *method().states()) {
    note(state->current());
    note(state->next());
  }
  return is_sound || damaged(status, "a buffer has elements of two sizes");
}

bool Subgraph::note_width(int buffer, uint8_t dtype) {
  uint8_t& width = widths_[static_cast<size_t>(buffer)];
  if (width == 0) width = static_cast<uint8_t>(size_of(DType{dtype}));
  return width == size_of(DType{dtype});
}

bool Subgraph::holds_half_panels(int buffer) const {
  const fb::Buffer& stored = *at(method().buffers(), buffer);
  return width(buffer) == 2 && stored.kind() == fb::BufferKind::Weight &&
         at(file_.metadata->weights(), stored.index())->layout() == fb::WeightLayout::Panels16;
}

int64_t Subgraph::device_width(int buffer) const {
  return holds_half_panels(buffer) ? 2 : width_on_device(width(buffer));
}

std::shared_ptr<const DeviceWeights> Subgraph::weights_on(const std::shared_ptr<Device>& device,
                                                          uint32_t timeout_ms, Status& status) const {
  const std::lock_guard lock(mutex_);
  std::erase_if(weights_, [](const auto& each) { return each.first->is_lost(); });
  if (const auto found = weights_.find(device); found != weights_.end()) return found->second;
  auto weights = std::make_shared<DeviceWeights>();
  if (!upload(device, *weights, timeout_ms, status)) return nullptr;
  return weights_[device] = std::move(weights);
}

bool Subgraph::upload(const std::shared_ptr<Device>& device, DeviceWeights& weights, uint32_t timeout_ms,
                      Status& status) const {
  // Few enough allocations for any device, and little staging memory at a time.
  constexpr int64_t kBlockBytes = 64 << 20;
  struct Block {
    int64_t bytes = 0;
    std::vector<int> buffers;
  };
  const auto contents = [&](int buffer) { return file_.weight(at(method().buffers(), buffer)->index()); };
  std::vector<Block> blocks;
  std::map<std::tuple<const std::byte*, size_t, int64_t, int64_t>, int> first_with_contents;
  std::vector<std::pair<int, int>> repeats;
  weights.places.resize(widths_.size());
  for (int i = 0; i < std::ssize(widths_); ++i) {
    if (at(method().buffers(), i)->kind() != fb::BufferKind::Weight || widths_[static_cast<size_t>(i)] == 0)
      continue;
    const auto [first, is_new] = first_with_contents.try_emplace(
        {contents(i).data(), contents(i).size(), width(i), device_width(i)}, i);
    if (!is_new) {
      repeats.emplace_back(i, first->second);
      continue;
    }
    const int64_t bytes = round_up(device_bytes(i, std::ssize(contents(i))), kAlignment);
    if (blocks.empty() || blocks.back().bytes + bytes > kBlockBytes) blocks.emplace_back();
    weights.places[static_cast<size_t>(i)].offset = blocks.back().bytes;
    blocks.back().bytes += bytes;
    blocks.back().buffers.push_back(i);
  }

  for (const Block& block : blocks) {
    const auto target = Buffer::create(device, Buffer::Use::kDevice, block.bytes, status);
    const auto staging =
        target != nullptr ? Buffer::create(device, Buffer::Use::kStaging, block.bytes, status) : nullptr;
    const Commands::Pointer commands = staging != nullptr ? Commands::begin(device, 0, status) : nullptr;
    if (commands == nullptr) return false;
    for (const int i : block.buffers) {
      Place& place = weights.places[static_cast<size_t>(i)];
      place.buffer = target.get();
      change_width(contents(i).data(), width(i), staging->data() + place.offset, device_width(i),
                   std::ssize(contents(i)) / width(i));
    }
    commands->keep(target);
    commands->keep(staging);
    commands->copy({staging.get()}, {target.get()}, block.bytes);
    if (!commands->end(status) || !commands->run(timeout_ms, status)) return false;
    weights.blocks.push_back(target);
  }
  for (const auto& [repeat, first] : repeats)
    weights.places[static_cast<size_t>(repeat)] = weights.places[static_cast<size_t>(first)];
  return true;
}

}  // namespace ferrule::vulkan
