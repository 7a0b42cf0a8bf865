// What an adapter does in the audio callback.
#include "runtime/adapter/block_adapter.h"

#include <algorithm>
#include <cstring>

#include "base/strided_copy.h"
#include "runtime/adapter/audio_axes.h"
#include "runtime/exclusive.h"

namespace {

bool has_channels(const float* const* arrays, size_t channels) {
  return channels == 0 || (arrays != nullptr && std::count(arrays, arrays + channels, nullptr) == 0);
}

}  // namespace

bool ferrule_block_adapter::process(const float* const* input, float* const* output, size_t samples,
                                    Status& status) {
  ferrule::Exclusive hold;
  if (samples == 0 || (hold.take(in_use_, "adapter", status) && exchange(input, output, samples, status)))
    return true;
  for (size_t channel = 0; output != nullptr && channel < info_.output_channels; ++channel) {
    if (output[channel] != nullptr) std::fill_n(output[channel], samples, 0.0F);
  }
  return false;
}

bool ferrule_block_adapter::exchange(const float* const* input, float* const* output, size_t samples,
                                     Status& status) {
  if (!has_channels(input, info_.input_channels) || !has_channels(output, info_.output_channels))
    return status.fail(FERRULE_INVALID_ARGUMENT, "a channel is NULL");
  if (samples % granule_ != 0) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "a block of ", samples,
                       " samples breaks the promise of block_multiple, on which the latency rests");
  }
  bool succeeded = true;
  size_t written = 0;
  for (size_t read = 0; read < samples;) {
    const size_t count = std::min(samples - read, longest_call_ - waiting_);
    for (size_t channel = 0; channel < info_.input_channels; ++channel)
      std::copy_n(input[channel] + read, count, gathered(channel) + context_ + waiting_);
    read += count;
    waiting_ += count;
    if (waiting_ >= info_.frame) succeeded = call_on_gathered(status) && succeeded;
    if (!has_output()) continue;
    // Writing never passes reading, so the host's arrays may be the same.
    const size_t ready = std::min(read - written, queue_.size());
    queue_.pop(ready, output, written);
    written += ready;
  }
  return succeeded && (!has_output() || written == samples ||
                       status.fail(FERRULE_INVALID_ARGUMENT, "output ", ferrule::Quoted{output_name_},
                                   " fell further behind than the latency"));
}

bool ferrule_block_adapter::call_on_gathered(Status& status) {
  const size_t samples = std::exchange(waiting_, 0);
  const bool succeeded = run_model(samples, status) && (!has_output() || queue_output(samples, status));
  if (succeeded && listener_ != nullptr) listener_(listener_context_, instance());
  if (!succeeded && has_output()) queue_.push_silence(std::min(samples, queue_.room()));
  for (size_t channel = 0; channel < info_.input_channels; ++channel)
    std::memmove(gathered(channel), gathered(channel) + samples, context_ * sizeof(float));
  return succeeded;
}

bool ferrule_block_adapter::run_model(size_t samples, Status& status) {
  inputs_[input_].shape[input_axis_] = static_cast<int64_t>(context_ + samples);
  return relay(status, ferrule_instance_run, instance(), tensors_.data(), tensors_.size(), nullptr,
               size_t{0});
}

bool ferrule_block_adapter::read_output(ferrule_tensor& output, Status& status) {
  return relay(status, ferrule_instance_output, instance(), output_, &output);
}

bool ferrule_block_adapter::queue_output(size_t samples, Status& status) {
  ferrule_tensor output;
  if (!read_output(output, status)) return false;
  const auto length = static_cast<size_t>(output.shape[output_axis_]);
  const size_t count = is_streamed_ ? length : samples;
  const auto channels = static_cast<size_t>(ferrule::channels_of(output.shape, output.rank, output_axis_));
  if ((length != count && length != context_ + count) || channels != info_.output_channels ||
      count > queue_.room()) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "output ", ferrule::Quoted{output_name_}, " has shape ",
                       ferrule::ShapeText{{output.shape, output.rank}}, ", which is not the audio for ",
                       samples, " new samples");
  }
  size_t step = 1;
  for (auto axis = static_cast<size_t>(output_axis_) + 1; axis < output.rank; ++axis)
    step *= static_cast<size_t>(output.shape[axis]);
  const float* first = static_cast<const float*>(output.data) + (length - count) * step;
  queue_.push(count, [=](size_t channel, size_t i) {
    return first[(channel / step * length + i) * step + channel % step];
  });
  return true;
}

bool ferrule_block_adapter::set_input(size_t index, const ferrule_tensor& value, Status& status) {
  ferrule::Exclusive hold;
  if (!hold.take(in_use_, "adapter", status)) return false;
  if (index >= inputs_.size() || index == input_)
    return status.fail(FERRULE_INVALID_ARGUMENT, "there is no input ", index, " beside the audio");
  const Input& input = inputs_[index];
  const ferrule_tensor& held = tensors_[index];
  const std::span<const int64_t> shape(held.shape, held.rank);
  if (value.dtype != held.dtype || value.rank != held.rank || (value.rank > 0 && value.shape == nullptr) ||
      !std::equal(shape.begin(), shape.end(), value.shape)) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "input ", ferrule::Quoted{input.name}, " must stay ",
                       static_cast<ferrule::DType>(held.dtype), ", of shape ", ferrule::ShapeText{shape});
  }
  if (input.value.size() == 0) return true;
  if (value.data == nullptr)
    return status.fail(FERRULE_INVALID_ARGUMENT, "input ", ferrule::Quoted{input.name}, " has no data");
  ferrule::copy_to_row_major(value.data, shape, value.byte_strides, ferrule_dtype_size(held.dtype),
                             input.value.data());
  return true;
}

bool ferrule_block_adapter::reset(Status& status) {
  ferrule::Exclusive hold;
  if (!hold.take(in_use_, "adapter", status) || !relay(status, ferrule_instance_reset, instance()))
    return false;
  for (size_t channel = 0; channel < info_.input_channels; ++channel)
    std::fill_n(gathered(channel), context_, 0.0F);
  waiting_ = 0;
  queue_.clear();
  if (has_output()) queue_.push_silence(info_.latency);
  return true;
}
