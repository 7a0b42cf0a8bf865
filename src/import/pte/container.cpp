#include "import/pte/container.h"

#include "executorch/headers.h"
#include "import/aten/item.h"

namespace ferrule::pte {

Container::Container(const SourceFile& file, const std::vector<std::filesystem::path>& weights)
    : flatbuffer_{file.bytes, file.owner}, data_files_(file.path, weights) {
  const Bytes whole = flatbuffer_;
  if (!whole.has_text(kIdentifierOffset, fb::ProgramIdentifier())) {
    unsupported("this ExecuTorch program is not in the format {}: export it with ExecuTorch 1.x",
                fb::ProgramIdentifier());
  }
  if (whole.has_text(kHeaderOffset, ProgramHeader::kMagic)) {
    const auto header = whole.header<ProgramHeader>(kHeaderOffset, ProgramHeader::kShortestLength);
    flatbuffer_ = whole.part(0, header.flatbuffer_end, "the program");
    if (header.segment_base != 0) segments_ = whole.from(header.segment_base, "the data");
  }
  root_ = verified_root<fb::Program>(flatbuffer_, "the ExecuTorch program");
  if (root_->version() != 0) {
    unsupported("its schema has version {}, and only 0 is supported: export it with ExecuTorch 1.x",
                root_->version());
  }
  for (size_t i = 0; i < count_of(root_->named_segments()); ++i) {
    const fb::NamedSegment& entry = table_at(root_->named_segments(), i, "named segment");
    named_segments_.emplace(text_of(entry.key()), entry.segment());
  }
}

Bytes Container::segment(uint32_t index) const {
  const fb::Segment& place = table_at(root_->segments(), index, "segment");
  return segments_.part(place.offset(), place.size(), "a segment");
}

Bytes Container::at_offset(const fb::Offsets& offsets, uint32_t index) const {
  return segment(offsets.segment()).from(number_at(offsets.offsets(), index, "constant"), "a constant");
}

Bytes Container::bytes_of(const fb::Tensor& tensor) {
  if (is_external(tensor)) {
    const std::string key = text_of(tensor.extras()->name());
    const NamedBytes found = data_files_.find(key);
    const bool fits = found.scalar_type.value_or(tensor.scalar_type()) == tensor.scalar_type() &&
                      found.bytes.span.size() == byte_count(tensor);
    if (!fits) {
      invalid_file(
          "the weights {} in {} have another type or size than the model's: name the right file with "
          "--weights",
          in_quotes(key), printable(found.file.string()));
    }
    return found.bytes;
  }
  if (tensor.allocation() != nullptr)
    return at_offset(table_at(root_->mutable_segments(), 0, "segment of state"), tensor.data_index());
  if (root_->constants() != nullptr && count_of(root_->constants()->offsets()) > 0)
    return at_offset(*root_->constants(), tensor.data_index());
  return flatbuffer_.inner(table_at(root_->inline_constants(), tensor.data_index(), "constant").bytes());
}

Bytes Container::blob_of(const fb::Delegate& delegate) const {
  const fb::BlobReference& blob = present(delegate.blob(), "a delegate's blob");
  if (blob.place() == fb::BlobPlace::Segment) return segment(blob.index());
  return flatbuffer_.inner(table_at(root_->inline_blobs(), blob.index(), "blob").bytes());
}

Bytes Container::named(const std::string& key) {
  const auto found = named_segments_.find(key);
  return found != named_segments_.end() ? segment(found->second) : data_files_.find(key).bytes;
}

std::string Container::text_named(const std::string& key) const {
  const auto found = named_segments_.find(key);
  if (found == named_segments_.end()) return "";
  const std::span<const std::byte> bytes = segment(found->second).span;
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool is_external(const fb::Tensor& tensor) {
  return tensor.extras() != nullptr && tensor.extras()->is_external() != 0;
}

uint64_t byte_count(const fb::Tensor& tensor) {
  return static_cast<uint64_t>(ir::checked_count(numbers_of(tensor.sizes()))) *
         size_of(aten::dtype_of_scalar_type(tensor.scalar_type()));
}

}  // namespace ferrule::pte
