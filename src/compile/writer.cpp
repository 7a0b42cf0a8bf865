#include "compile/writer.h"

#include <array>
#include <cstring>
#include <map>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/checked.h"
#include "compile/halves.h"
#include "format/header.h"
#include "import/source_pages.h"
#include "ir/budget.h"
#include "ir/digest.h"
#include "ir/status_error.h"
#include "platform/platform.h"

namespace ferrule {
namespace {

uint64_t aligned(uint64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

/// Matrices, kernels and tables. Vectors, such as biases and a norm's scales, weigh little and matter much.
bool is_worth_halving(const ir::Tensor& tensor, fb::WeightLayout layout) {
  constexpr int64_t kSmallestTable = 4096;
  const auto long_axes = std::ranges::count_if(tensor.shape(), [](int64_t size) { return size > 1; });
  return tensor.dtype() == DType::kFloat32 &&
         (layout == fb::WeightLayout::Panels16 || (long_axes > 1 && tensor.count() >= kSmallestTable));
}

/// Fills in the header's part on weights, and returns where each one went.
std::vector<fb::Weight> write_weights(Draft& draft, FileHeader& header, Sink& sink) {
  XXH3_state_t checksum;
  XXH3_64bits_reset(&checksum);
  const auto append = [&](std::span<const std::byte> bytes) {
    if (bytes.empty()) return;
    sink.write_at(header.weights_offset + header.weights_bytes, bytes);
    XXH3_64bits_update(&checksum, bytes.data(), bytes.size());
    header.weights_bytes += bytes.size();
  };

  constexpr std::array<std::byte, kAlignment> kZeros{};
  std::map<std::pair<Digest, bool>, uint64_t> offsets;
  std::map<Digest, size_t> first_with_recipe;
  std::vector<fb::Weight> entries;
  // The source and the program are then never in memory together.
  constexpr int64_t kBytesBetweenDrops = 16 << 20;
  int64_t bytes_read = 0;
  for (PendingWeight& weight : draft.weights) {
    const auto produce = std::exchange(weight.produce, nullptr);
    const size_t first = weight.recipe
                             ? first_with_recipe.try_emplace(*weight.recipe, entries.size()).first->second
                             : entries.size();
    if (first < entries.size()) {
      entries.push_back(entries[first]);
      continue;
    }
    const ir::Tensor tensor = produce();
    const auto halves =
        draft.halves_weights && is_worth_halving(tensor, weight.layout) ? as_halves(tensor) : std::nullopt;
    const std::span<const std::byte> bytes(halves ? halves->data() : tensor.data(),
                                           static_cast<size_t>(halves ? weight.bytes / 2 : weight.bytes));
    const auto [place, is_new] =
        offsets.try_emplace({Digest::of(bytes), halves.has_value()}, header.weights_bytes);
    if (is_new) {
      append(bytes);
      append(std::span(kZeros).first(aligned(bytes.size()) - bytes.size()));
    }
    entries.emplace_back(place->second, bytes.size(), weight.layout, halves.has_value());
    bytes_read += weight.bytes;
    if (bytes_read < kBytesBetweenDrops) continue;
    drop_source_pages();
    bytes_read = 0;
  }
  header.weights_checksum = XXH3_64bits_digest(&checksum);
  return entries;
}

class MemorySink final : public Sink {
 public:
  void expect(uint64_t bytes) override {
    require_within(&ferrule_limits::memory_bytes, bytes, "the program would take {} bytes");
    Status status;
    if (!memory_.allocate(platform::default_allocator(), bytes, status)) throw to_error(status);
  }

  void write_at(uint64_t offset, std::span<const std::byte> bytes) override {
    throw_if_cancelled();
    std::memcpy(memory_.data() + offset, bytes.data(), bytes.size());
    size_ = std::max<size_t>(size_, offset + bytes.size());
  }

  std::span<const std::byte> bytes() const { return {memory_.data(), size_}; }

 private:
  Bytes memory_;
  size_t size_ = 0;
};

}  // namespace

void write_program(Draft draft, Sink& sink) {
  fb::ProgramT program;
  program.producer = "ferrule " FERRULE_VERSION;
  program.methods = std::move(draft.methods);
  // The entries have a fixed size, so the metadata can be laid out before the weights' places are known.
  program.weights.resize(draft.weights.size());
  flatbuffers::FlatBufferBuilder metadata;
  metadata.Finish(fb::Program::Pack(metadata, &program));

  FileHeader header;
  header.metadata_bytes = metadata.GetSize();
  header.weights_offset = aligned(sizeof(header) + header.metadata_bytes);
  uint64_t most = header.weights_offset;
  for (const PendingWeight& weight : draft.weights) {
    require_within(&ferrule_limits::memory_bytes, static_cast<uint64_t>(weight.bytes),
                   "a weight would take {} bytes");
    most += aligned(static_cast<uint64_t>(weight.bytes));
  }
  sink.expect(most);
  const std::vector<fb::Weight> entries = write_weights(draft, header, sink);

  std::vector<std::byte> front(header.weights_offset);
  std::byte* const stored_metadata = front.data() + sizeof(header);
  std::memcpy(stored_metadata, metadata.GetBufferPointer(), metadata.GetSize());
  const auto entries_offset =
      fb::GetProgram(metadata.GetBufferPointer())->weights()->Data() - metadata.GetBufferPointer();
  std::ranges::copy(std::as_bytes(std::span(entries)), stored_metadata + entries_offset);
  std::memcpy(front.data(), &header, sizeof(header));
  header.metadata_checksum = checksum(std::span(front).subspan(kChecksummedFrom));
  std::memcpy(front.data(), &header, sizeof(header));
  sink.write_at(0, front);
}

std::vector<std::byte> write_to_bytes(Draft draft) {
  MemorySink sink;
  write_program(std::move(draft), sink);
  return {sink.bytes().begin(), sink.bytes().end()};
}

Program load_draft(Draft draft, const ferrule_load_options* options) {
  const auto sink = std::make_shared<MemorySink>();
  write_program(std::move(draft), *sink);
  return Program::load_memory(sink->bytes(), options, sink);
}

}  // namespace ferrule
