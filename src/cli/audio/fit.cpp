#include "cli/audio/fit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "tools/backend_report.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

constexpr int64_t kUsualBlock = 512;

size_t block_size(const Request& request, const ferrule_port& input, int axis) {
  if (request.block > 0 || axis < 0) return static_cast<size_t>(request.block);
  const int64_t most = input.max_shape[axis] < 0 ? kInt64Max : input.max_shape[axis];
  const int64_t length = std::clamp(request.context + kUsualBlock, input.min_shape[axis], most);
  return static_cast<size_t>(std::max<int64_t>(length - request.context, 1));
}

/// Whether a tone comes out differently when its block is cut in two. False if the model refuses the halves.
bool depends_on_blocks(const Program& program, ferrule_block_adapter_options options) try {
  const size_t length = options.frame / 2 * 2;
  std::vector<float> results[2];
  for (size_t parts = 1; length > 0 && parts <= 2; ++parts) {
    options.frame = options.block_multiple = length / parts;
    BlockAdapter adapter(program, options);
    Block in(adapter.info().input_channels, length);
    Block out(adapter.info().output_channels, length);
    float phase = 0;
    for (float& sample : in.samples()) sample = 0.4F * std::sin(phase += 0.11F);
    if (!adapter.process(in.channels().data(), out.channels().data(), length)) return false;
    results[parts - 1].assign(out.samples().begin(), out.samples().end());
  }
  return !std::ranges::equal(results[0], results[1], [](float whole, float cut) {
    return !(std::abs(whole - cut) > 1e-3F * (1 + std::abs(whole)));
  });
} catch (const Error&) {
  return false;
}

std::string history_advice(const ferrule_port& input, int axis) {
  return fmt::format("give {} to keep its history, or --context N to repeat N samples",
                     tools::flag_text("--stream", fmt::format("{}={}", input.name, axis)));
}

/// Takes the first output that is audio.
Fit fit_sound(const Program& program, ferrule_block_adapter_options options, const ferrule_port& input,
              int axis) {
  const size_t method = options.instance->method;
  const std::vector<ferrule_port> outputs = program.ports(FERRULE_OUTPUT, method);
  std::string refusal = "the model has no outputs";
  for (options.output = 0; options.output < outputs.size(); ++options.output) {
    try {
      Fit fit{BlockAdapter(program, options), outputs[options.output].name, {}};
      if (options.context == 0 && program.ports(FERRULE_STATE, method).empty() &&
          depends_on_blocks(program, options)) {
        fit.warnings.push_back("the model forgets each block, and its output depends on where they end\n  " +
                               history_advice(input, axis));
      }
      return fit;
    } catch (const Error& error) {
      if (options.output == 0) refusal = error.what();
    }
  }
  if (input.time_axis < 0) refusal += "\n  if the model crops its output, " + history_advice(input, axis);
  throw Error(refusal + "\n  if it puts out no audio, write a .csv or a .npz");
}

Fit fit_listener(const Program& program, const ferrule_block_adapter_options& options,
                 const ferrule_port& input, int axis) try {
  return {BlockAdapter(program, options), "", {}};
} catch (const Error& error) {
  const std::string message = error.what();
  if (!message.starts_with("the model refuses") || input.time_axis >= 0 || input.shape[axis] >= 0) throw;
  throw Error(
      message + "\n  try another --block; if it needs earlier samples, " + history_advice(input, axis),
      error.code());
}

}  // namespace

Fit fit_adapter(const Request& request, const Program& program, const InstanceOptions& settings,
                const Feeds& feeds, size_t channels, bool wants_sound) {
  const size_t method = settings.method;
  const ferrule_port input = program.ports(FERRULE_INPUT, method)[feeds.audio];
  const int axis = ferrule_block_adapter_time_axis(&input);
  const size_t block = block_size(request, input, axis);
  const std::vector<ferrule_tensor> values = tools::views_of(feeds.values);
  const ferrule_instance_options instance{.struct_size = sizeof(instance),
                                          .method = method,
                                          .threads = settings.threads,
                                          .device = detail::or_null(settings.device),
                                          .remote = detail::or_null(settings.remote),
                                          .token = detail::or_null(settings.token),
                                          .timeout_ms = settings.timeout_ms};
  const ferrule_block_adapter_options options{.instance = &instance,
                                              .input = feeds.audio,
                                              .output = FERRULE_NO_AUDIO_OUTPUT,
                                              .channels = channels,
                                              .frame = block,
                                              .context = static_cast<size_t>(request.context),
                                              .block_multiple = block,
                                              .inputs = values.data(),
                                              .input_count = values.size()};
  // Listening first tells a fault of the inputs from one of the output.
  Fit fit = fit_listener(program, options, input, axis);
  if (wants_sound) fit = fit_sound(program, options, input, axis);
  if (const char* reason = ferrule_instance_fallback_reason(fit.adapter.instance()))
    fit.warnings.push_back(tools::fallback_warning(reason));
  for (const auto& [name, array] : feeds.initial_state) {
    const ferrule_tensor value = array.view();
    detail::call(ferrule_instance_set_state, fit.adapter.instance(),
                 program.find_port(FERRULE_STATE, name, method), &value);
  }
  return fit;
}

}  // namespace ferrule::cli
