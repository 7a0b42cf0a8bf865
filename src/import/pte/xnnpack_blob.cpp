#include "import/pte/xnnpack_blob.h"

#include "executorch/headers.h"

namespace ferrule::pte {

XnnpackBlob::XnnpackBlob(const Bytes& blob) : flatbuffer_(blob) {
  if (blob.has_text(kIdentifierOffset, XnnpackHeader::kMagic)) {
    const auto header = blob.header<XnnpackHeader>(0);
    flatbuffer_ = blob.part(header.flatbuffer_offset, header.flatbuffer_bytes, "an XNNPACK graph");
    constants_ = blob.part(header.constants_offset, header.constants_bytes, "an XNNPACK graph's data");
  }
  if (!flatbuffer_.has_text(kIdentifierOffset, xnn::GraphIdentifier()) &&
      !flatbuffer_.has_text(kIdentifierOffset, "XN00"))
    unsupported("an XNNPACK blob is damaged, or in a format after {}", xnn::GraphIdentifier());
  graph_ = verified_root<xnn::Graph>(flatbuffer_, "an XNNPACK graph");
  for (size_t i = 0; i < count_of(graph_->values()); ++i) {
    const xnn::Value& value = table_at(graph_->values(), i, "value");
    const xnn::QuantisedTensor* quantised = value.value_as_QuantisedTensor();
    const xnn::Tensor& tensor =
        present(quantised != nullptr ? quantised->tensor() : value.value_as_Tensor(), "an XNNPACK tensor");
    if (!values_.emplace(tensor.id(), Entry{&tensor, quantised}).second)
      invalid_file("two XNNPACK values have the id {}", tensor.id());
    if ((tensor.flags() & xnn::kIsInput) != 0) inputs_.push_back(&tensor);
    if ((tensor.flags() & xnn::kIsOutput) != 0) outputs_.push_back(&tensor);
  }
}

const XnnpackBlob::Entry& XnnpackBlob::value(uint32_t id) const {
  const auto found = values_.find(id);
  if (found == values_.end()) invalid_file("no XNNPACK value has the id {}", id);
  return found->second;
}

Bytes XnnpackBlob::constant(uint32_t index, Container& container) const {
  if (!constants_) return flatbuffer_.inner(table_at(graph_->inline_constants(), index, "constant").bytes());
  const xnn::Constant& constant = table_at(graph_->constants(), index, "constant");
  if (const std::string key = text_of(constant.key()); !key.empty()) return container.named(key);
  return constants_->part(constant.offset(), constant.size(), "a constant");
}

}  // namespace ferrule::pte
