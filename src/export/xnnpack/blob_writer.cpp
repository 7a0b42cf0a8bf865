#include "export/xnnpack/blob_writer.h"

#include <algorithm>
#include <cstring>

#include "base/limits.h"
#include "ir/strides.h"

namespace ferrule::xnnpack_export {
namespace {

/// XNNPACK may read this far past a tensor, and ExecuTorch aligns to as much.
constexpr int64_t kSlack = 16;

}  // namespace

bool can_reshape_to(const ir::Shape& shape) {
  return std::ranges::count(shape, false, &ir::Size::is_constant) <= 1;
}

std::vector<uint32_t> fixed_extents(const ir::Shape& shape) {
  std::vector<uint32_t> extents;
  for (const ir::Size& extent : shape)
    extents.push_back(extent.is_constant() ? static_cast<uint32_t>(extent.constant()) : 0);
  return extents;
}

TensorId BlobWriter::tensor(const ir::Shape& shape) {
  tensors_.push_back({shape});
  return static_cast<TensorId>(tensors_.size() - 1);
}

TensorId BlobWriter::constant(const ir::Tensor& values, const ir::Shape& shape) {
  constants_.push_back(values);
  const TensorId id = tensor(shape);
  tensors_[id].constant = static_cast<uint32_t>(constants_.size());
  return id;
}

void BlobWriter::pass_as_argument(TensorId tensor, uint32_t flag) {
  tensors_[tensor].argument = static_cast<uint32_t>(inputs_.size() + outputs_.size());
  tensors_[tensor].flags = flag;
  (flag == xnn::kIsInput ? inputs_ : outputs_).push_back(tensor);
}

TensorId BlobWriter::add_input(const ir::Shape& shape) {
  pass_as_argument(tensor(shape), xnn::kIsInput);
  return inputs_.back();
}

void BlobWriter::add_output(TensorId tensor) {
  const bool has_a_place = tensors_[tensor].flags != 0 || tensors_[tensor].constant != 0;
  if (has_a_place) tensor = transposed(tensor, ir::row_major(shape(tensor).size()));
  pass_as_argument(tensor, xnn::kIsOutput);
}

TensorId BlobWriter::unary(xnn::AnyNode kind, TensorId x, const ir::Shape& shape) {
  const TensorId y = tensor(shape);
  add(kind, xnn::CreateUnary(builder_, x, y));
  return y;
}

TensorId BlobWriter::binary(xnn::AnyNode kind, TensorId a, TensorId b, const ir::Shape& shape,
                            uint32_t flags) {
  const TensorId y = tensor(shape);
  add(kind, xnn::CreateBinary(builder_, a, b, y, flags));
  return y;
}

TensorId BlobWriter::clamped(TensorId x, float low, float high) {
  // The XNNPACK of ExecuTorch 1.3 and 1.4 folds a clamp into the convolution or pool before it by clamping
  // that node's padding, read as floats. So another node goes between.
  if (tensors_[x].is_windowed) {
    const auto negated = [&](TensorId each) { return unary(xnn::AnyNode::Negate, each, shape(each)); };
    return negated(clamped(negated(x), -high, -std::min(low, high)));
  }
  const TensorId y = tensor(shape(x));
  const auto limits = xnn::CreateLimits(builder_, std::min(low, high), high);
  add(xnn::AnyNode::Clamp, xnn::CreateUnary(builder_, x, y), limits);
  return y;
}

TensorId BlobWriter::moved(TensorId x, const ir::Shape& shape) {
  const TensorId y = tensor(shape);
  tensors_[y].is_windowed = tensors_[x].is_windowed;
  return y;
}

TensorId BlobWriter::reshaped(TensorId x, const ir::Shape& shape) {
  if (tensors_[x].shape == shape || !can_reshape_to(shape)) return x;
  const std::vector<uint32_t> extents = fixed_extents(shape);
  const TensorId y = moved(x, shape);
  add(xnn::AnyNode::Reshape,
      xnn::CreateReshapeDirect(builder_, static_cast<uint32_t>(shape.size()), &extents, x, y));
  return y;
}

TensorId BlobWriter::transposed(TensorId x, const std::vector<int>& order) {
  const std::vector<uint32_t> axes(order.begin(), order.end());
  const TensorId y = moved(x, ir::permuted(shape(x), order));
  add(xnn::AnyNode::Transpose,
      xnn::CreateTransposeDirect(builder_, static_cast<uint32_t>(axes.size()), &axes, x, y));
  return y;
}

std::vector<std::byte> BlobWriter::finish() && {
  std::vector<flatbuffers::Offset<xnn::Value>> values;
  for (const Entry& entry : tensors_) {
    std::vector<uint32_t> largest;
    for (const ir::Size& extent : entry.shape) largest.push_back(static_cast<uint32_t>(extent.range().max));
    const auto tensor = xnn::CreateTensorDirect(
        builder_, xnn::Type::Float32, static_cast<uint32_t>(largest.size()), &largest, entry.constant,
        entry.argument, entry.flags, static_cast<TensorId>(values.size()));
    values.push_back(xnn::CreateValue(builder_, xnn::AnyValue::Tensor, tensor.Union()));
  }

  // The first entry stands for no constant.
  std::vector places{xnn::CreateConstant(builder_)};
  std::vector<int64_t> offsets{0};
  for (const ir::Tensor& constant : constants_) {
    const int64_t bytes = constant.count() * int64_t{sizeof(float)};
    places.push_back(
        xnn::CreateConstant(builder_, static_cast<uint64_t>(offsets.back()), static_cast<uint64_t>(bytes)));
    offsets.push_back(round_up(offsets.back() + bytes, kSlack));
  }
  const auto arguments = static_cast<uint32_t>(inputs_.size() + outputs_.size());
  xnn::FinishGraphBuffer(builder_, xnn::CreateGraphDirect(builder_, "0", &nodes_, &values, arguments,
                                                          &inputs_, &outputs_, nullptr, nullptr, &places));

  pte::XnnpackHeader header{};
  std::ranges::copy(pte::XnnpackHeader::kMagic, header.magic);
  header.length = sizeof(header);
  header.flatbuffer_offset = static_cast<uint32_t>(round_up(sizeof(header), kSlack));
  header.flatbuffer_bytes = builder_.GetSize();
  header.constants_offset =
      static_cast<uint32_t>(round_up(header.flatbuffer_offset + header.flatbuffer_bytes, kSlack));
  header.constants_bytes = static_cast<uint64_t>(offsets.back() + kSlack);

  std::vector<std::byte> blob(header.constants_offset + header.constants_bytes);
  std::memcpy(blob.data(), &header, sizeof(header));
  std::memcpy(blob.data() + header.flatbuffer_offset, builder_.GetBufferPointer(), header.flatbuffer_bytes);
  for (size_t i = 0; i < constants_.size(); ++i)
    constants_[i].copy_to(blob.data() + header.constants_offset + offsets[i]);
  return blob;
}

}  // namespace ferrule::xnnpack_export
