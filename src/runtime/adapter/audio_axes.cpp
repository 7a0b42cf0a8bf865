#include "runtime/adapter/audio_axes.h"

#include <algorithm>

#include "base/checked.h"

namespace ferrule {
namespace {

/// A longer axis is more likely to be time.
constexpr int64_t kUsualChannels = 8;

int64_t longest_extent(const ferrule_port& port, int axis) {
  return port.max_shape[axis] < 0 ? kInt64Max : port.max_shape[axis];
}

}  // namespace

int guess_time_axis(const ferrule_port& input) {
  if (input.time_axis >= 0) return input.time_axis;
  if (input.rank == 0) return -1;
  // A first axis that varies is a batch, unless no other can be time.
  int best = static_cast<int>(input.rank) - 1;
  for (int axis = best - 1; axis > 0; --axis) {
    if (longest_extent(input, axis) > longest_extent(input, best)) best = axis;
  }
  const bool may_be_batch = input.shape[0] < 0 && longest_extent(input, best) > kUsualChannels;
  return !may_be_batch && longest_extent(input, 0) > longest_extent(input, best) ? 0 : best;
}

bool read_time_axis(const ferrule_port& port, int from_end, int& axis, Status& status) {
  const Quoted name{port.name};
  const int rank = static_cast<int>(port.rank);
  if (port.dtype != FERRULE_FLOAT32) {
    return status.fail(FERRULE_UNSUPPORTED, "audio is float32, but ", name, " is ",
                       static_cast<DType>(port.dtype));
  }
  if (rank == 0) return status.fail(FERRULE_INVALID_ARGUMENT, name, " has no axis for time");
  if (from_end > 0 || from_end < -rank) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "the time axis of ", name, " must be from ", -rank,
                       " to -1, but is ", from_end);
  }
  axis = from_end < 0 ? rank + from_end : port.time_axis;
  return port.time_axis < 0 || axis == port.time_axis ||
         status.fail(FERRULE_INVALID_ARGUMENT, name, " is streamed along axis ", port.time_axis - rank,
                     ", not ", from_end);
}

bool spread_channels(const ferrule_port& input, int time_axis, size_t channels, int64_t* shape,
                     Status& status) {
  for (size_t axis = 0; axis < input.rank; ++axis) {
    shape[axis] = input.shape[axis] >= 0 ? input.shape[axis] : std::max<int64_t>(input.min_shape[axis], 1);
  }
  const int64_t fewest = channels_of(shape, input.rank, time_axis);
  if (fewest == 0) return status.fail(FERRULE_INVALID_ARGUMENT, Quoted{input.name}, " has no channels");
  const auto wanted = static_cast<int64_t>(std::min<uint64_t>(channels, kInt64Max));
  if (wanted == 0 || wanted == fewest) return true;
  int64_t most = fewest;
  for (int axis = static_cast<int>(input.rank) - 1; axis >= 0; --axis) {
    if (axis == time_axis) continue;
    const int64_t others = fewest / shape[axis];
    most = std::max(most, saturating_mul(others, longest_extent(input, axis)));
    if (wanted < fewest || wanted % others != 0 || wanted / others > longest_extent(input, axis)) continue;
    shape[axis] = wanted / others;
    return true;
  }
  status.fail(FERRULE_INVALID_ARGUMENT, "input ", Quoted{input.name}, " takes ", fewest);
  if (most == kInt64Max) status.add(" or more");
  if (most != kInt64Max && most != fewest) status.add(" to ", most);
  return status.add(most == 1 ? " channel" : " channels", ", but the audio has ", channels);
}

int64_t channels_of(const int64_t* shape, size_t rank, int time_axis) {
  int64_t channels = 1;
  for (int axis = 0; axis < static_cast<int>(rank); ++axis) {
    if (axis != time_axis) channels = saturating_mul(channels, shape[axis]);
  }
  return channels;
}

}  // namespace ferrule
