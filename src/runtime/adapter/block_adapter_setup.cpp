// How an adapter fits itself to a model.
#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "runtime/adapter/audio_axes.h"
#include "runtime/adapter/block_adapter.h"
#include "runtime/api.h"

namespace {

/// Where a model that takes any length has longer blocks split.
constexpr int64_t kLongestCall = 8192;
/// Of any one buffer. It keeps every size within 32 bits.
constexpr int64_t kMostSamples = int64_t{1} << 28;
/// A streamed model is watched for this many returns to settle, and twice as many more to be measured.
constexpr int kReturnsInRound = 8;
constexpr int64_t kMostEmptyCalls = int64_t{1} << 20;

bool fits(int64_t channels, int64_t length, ferrule::Status& status) {
  return ferrule::saturating_mul(channels, length) <= kMostSamples ||
         status.fail(FERRULE_INVALID_ARGUMENT, channels, " channels of ", length, " samples are too many");
}

int64_t to_count(size_t count) {
  return static_cast<int64_t>(std::min<uint64_t>(count, ferrule::kMaxElements));
}

}  // namespace

bool ferrule_block_adapter::init(const ferrule_program& program, const Options& options, Status& status) {
  ferrule_instance_options instance_options;
  ferrule_instance* made = nullptr;
  if (!ferrule::read_options(options.instance, instance_options, status) ||
      !relay(status, ferrule_instance_create, &program, options.instance, &made))
    return false;
  instance_.reset(made);
  input_ = options.input;
  output_ = options.output;
  context_ = options.context;
  listener_ = options.listener;
  listener_context_ = options.listener_context;

  const size_t method = instance_options.method;
  const size_t count = ferrule_program_port_count(&program, method, FERRULE_INPUT);
  ferrule_port port;
  const auto find = [&](ferrule_port_kind kind, size_t index) {
    return relay(status, ferrule_program_port, &program, method, kind, index, &port);
  };
  if (!inputs_.allocate(allocator_, count, status) || !tensors_.allocate(allocator_, count, status) ||
      !find(FERRULE_INPUT, input_) || !init_audio_input(port, options, status))
    return false;
  for (size_t i = 0; i < count; ++i) {
    if (i != input_ && !(find(FERRULE_INPUT, i) && init_other_input(i, port, options, status))) return false;
  }
  if (!relay(status, ferrule_instance_prepare, instance(), tensors_.data(), count))
    return status.within("the model refuses ", inputs_[input_].shape[input_axis_], " samples");
  return !has_output() || (find(FERRULE_OUTPUT, output_) && init_output(port, options, status));
}

bool ferrule_block_adapter::choose_frame(const ferrule_port& port, const Options& options, Status& status) {
  const int64_t context = to_count(context_);
  const int64_t least = port.min_shape[input_axis_];
  const int64_t most = port.max_shape[input_axis_] < 0 ? ferrule::kInt64Max : port.max_shape[input_axis_];
  const int64_t frame = options.frame > 0 ? to_count(options.frame) : std::max<int64_t>(least - context, 1);
  if (context > 0 && port.time_axis >= 0) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "input ", ferrule::Quoted{port.name},
                       " is streamed, so it keeps its own history and takes no context");
  }
  if (context + frame < least || context + frame > most) {
    status.fail(FERRULE_INVALID_ARGUMENT, "input ", ferrule::Quoted{port.name}, " takes ");
    if (least != most) status.add(context + frame < least ? "at least " : "at most ");
    status.add(context + frame < least ? least : most, " samples, not ", frame);
    return context > 0 && status.add(" after a context of ", context);
  }
  const int64_t longest = options.frame == 0 && frame == 1 ? std::min(most - context, kLongestCall) : frame;
  if (!fits(1, context + longest, status)) return false;
  info_.frame = static_cast<size_t>(frame);
  longest_call_ = static_cast<size_t>(longest);
  return true;
}

bool ferrule_block_adapter::init_audio_input(const ferrule_port& port, const Options& options,
                                             Status& status) {
  if (!ferrule::read_time_axis(port, options.input_time_axis, input_axis_, status)) return false;
  if (input_axis_ < 0) input_axis_ = ferrule::guess_time_axis(port);
  int64_t* shape = inputs_[input_].shape;
  if (!ferrule::spread_channels(port, input_axis_, options.channels, shape, status) ||
      !choose_frame(port, options, status))
    return false;
  const int64_t channels = ferrule::channels_of(shape, port.rank, input_axis_);
  const size_t length = context_ + longest_call_;
  if (!fits(channels, to_count(length), status)) return false;
  info_.input_channels = static_cast<size_t>(channels);
  if (!gathered_.allocate(allocator_, info_.input_channels * length, status)) return false;

  shape[input_axis_] = to_count(context_ + info_.frame);
  // The samples stay planar here, and the instance reorders them if the model wants another layout.
  int64_t stride = to_count(length * sizeof(float));
  for (int axis = static_cast<int>(port.rank) - 1; axis >= 0; --axis) {
    input_strides_[axis] = axis == input_axis_ ? int64_t{sizeof(float)} : stride;
    if (axis != input_axis_) stride *= shape[axis];
  }
  tensors_[input_] = {gathered_.data(), FERRULE_FLOAT32, port.rank, shape, input_strides_};
  return true;
}

bool ferrule_block_adapter::init_other_input(size_t index, const ferrule_port& port, const Options& options,
                                             Status& status) {
  const ferrule::Quoted name{port.name};
  if (port.time_axis >= 0)
    return status.fail(FERRULE_UNSUPPORTED, "input ", name,
                       " is streamed too, but only one can be fed audio");
  if (options.inputs == nullptr || options.input_count != inputs_.size()) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "input ", name, " needs a value: give `inputs`, with ",
                       inputs_.size(), " entries");
  }
  const ferrule_tensor& value = options.inputs[index];
  if (value.dtype != port.dtype || value.rank != port.rank || (value.rank > 0 && value.shape == nullptr)) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "input ", name, " must be ",
                       static_cast<ferrule::DType>(port.dtype), ", of rank ", port.rank);
  }
  Input& input = inputs_[index];
  input.name = port.name;
  int64_t bytes = to_count(ferrule_dtype_size(port.dtype));
  for (size_t axis = 0; axis < port.rank; ++axis) {
    input.shape[axis] = value.shape[axis];
    bytes = value.shape[axis] < 0 || bytes < 0 ? -1 : ferrule::saturating_mul(bytes, value.shape[axis]);
  }
  if (bytes < 0 || bytes > 4 * kMostSamples) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "input ", name, " cannot have shape ",
                       ferrule::ShapeText{{value.shape, value.rank}});
  }
  if (!input.value.allocate(allocator_, static_cast<size_t>(bytes), status)) return false;
  tensors_[index] = {input.value.data(), port.dtype, port.rank, input.shape, nullptr};
  return set_input(index, value, status);
}

bool ferrule_block_adapter::init_output(const ferrule_port& port, const Options& options, Status& status) {
  output_name_ = port.name;
  is_streamed_ = port.time_axis >= 0;
  ferrule_tensor output;
  if (!ferrule::read_time_axis(port, options.output_time_axis, output_axis_, status) ||
      !read_output(output, status))
    return false;
  const bool must_run = is_streamed_ || std::count(output.shape, output.shape + output.rank, -1) > 0;
  if (must_run && !(run_model(info_.frame, status) && read_output(output, status))) return false;
  if (!is_streamed_ && !find_output_axis(port, output, status)) return false;
  const int64_t channels = ferrule::channels_of(output.shape, output.rank, output_axis_);

  const int64_t frame = to_count(info_.frame);
  Pace pace{frame - 1, 0, frame, frame};
  if (is_streamed_ && !measure_pace(pace, status)) return false;
  // Blocks end only on multiples of the granule, so none ends in the last few samples before an arrival.
  const int64_t granule = std::gcd(pace.period, std::max<int64_t>(to_count(options.block_multiple), 1));
  const int64_t latency = std::max<int64_t>(pace.lag - (pace.arrival - 1) % granule, 0);
  const int64_t capacity = pace.lag + pace.lead + 2 * to_count(longest_call_);
  if (!fits(std::max<int64_t>(channels, 1), capacity, status)) return false;
  granule_ = static_cast<size_t>(granule);
  info_.latency = static_cast<size_t>(latency);
  info_.output_channels = static_cast<size_t>(channels);
  if (!queue_.allocate(allocator_, info_.output_channels, static_cast<size_t>(capacity), status))
    return false;
  queue_.push_silence(info_.latency);
  return !must_run || relay(status, ferrule_instance_reset, instance());
}

bool ferrule_block_adapter::find_output_axis(const ferrule_port& port, const ferrule_tensor& output,
                                             Status& status) {
  const int rank = static_cast<int>(output.rank);
  const int like_input = input_axis_ + rank - static_cast<int>(tensors_[input_].rank);
  const int given = std::exchange(output_axis_, -1);
  int best = -1;
  for (int axis = 0; axis < rank; ++axis) {
    const auto length = static_cast<size_t>(output.shape[axis]);
    if (length != info_.frame && length != context_ + info_.frame) continue;
    const bool varies = port.shape[axis] < 0;
    if ((given >= 0 && axis != given) || (longest_call_ > info_.frame && !varies)) continue;
    const int likeness = (varies ? 2 : 0) + (axis == like_input ? 1 : 0);
    if (likeness < best) continue;
    best = likeness;
    output_axis_ = axis;
  }
  return output_axis_ >= 0 || status.fail(FERRULE_INVALID_ARGUMENT, "output ", ferrule::Quoted{port.name},
                                          " has shape ", ferrule::ShapeText{{output.shape, output.rank}},
                                          ", which is not the audio for ", info_.frame, " new samples");
}

bool ferrule_block_adapter::measure_pace(Pace& pace, Status& status) {
  if (!relay(status, ferrule_instance_reset, instance())) return false;
  pace = {0, 0, 0, 0};
  int64_t taken = 0;
  int64_t returned = 0;
  int64_t round_lags[3] = {ferrule::kInt64Min, ferrule::kInt64Min, ferrule::kInt64Min};
  bool is_regular = true;
  for (int i = 0; i < 3 * kReturnsInRound; ++i) {
    int64_t length = 0;
    for (int64_t calls = 0; length == 0; ++calls) {
      ferrule_tensor output;
      if (calls == kMostEmptyCalls)
        return status.fail(FERRULE_UNSUPPORTED, "output ", ferrule::Quoted{output_name_}, " stays empty");
      if (!run_model(info_.frame, status) || !read_output(output, status)) return false;
      taken += to_count(info_.frame);
      length = output.shape[output_axis_];
    }
    int64_t& lag = round_lags[i / kReturnsInRound];
    lag = std::max(lag, taken - 1 - returned);
    returned += length;
    is_regular = is_regular && (i <= kReturnsInRound || taken - pace.arrival == pace.period);
    pace = {std::max(pace.lag, lag), std::max(pace.lead, returned - taken), taken, taken - pace.arrival};
  }
  if (!is_regular || round_lags[0] > round_lags[1]) pace.period = 1;
  return round_lags[1] == round_lags[2] ||
         status.fail(FERRULE_UNSUPPORTED, "output ", ferrule::Quoted{output_name_}, " got ", returned,
                     " positions from ", taken, " samples, so it is not audio at the input's rate");
}
