#include "cli/audio/play.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <iostream>

#include "cli/audio/feeds.h"
#include "cli/audio/fit.h"
#include "cli/audio/rows.h"
#include "cli/audio/sound_reader.h"
#include "cli/audio/sound_writer.h"
#include "tools/progress.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

volatile std::sig_atomic_t caught_signal = 0;

/// Puts off an interrupt until it ends, so that an unfinished file is removed first. A second one is obeyed.
class DeferredInterrupt {
 public:
  DeferredInterrupt() {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      if (std::signal(number, catch_once) == SIG_IGN) std::signal(number, SIG_IGN);
    }
  }
  DeferredInterrupt(const DeferredInterrupt&) = delete;
  DeferredInterrupt& operator=(const DeferredInterrupt&) = delete;
  ~DeferredInterrupt() {
    if (caught_signal != 0) std::raise(caught_signal);
  }

  static void check() {
    if (caught_signal != 0) throw Error("interrupted");
  }

 private:
  static void catch_once(int number) {
    caught_signal = number;
    std::signal(number, SIG_DFL);
  }
};

/// Times count the adapter and the model, and not the files.
struct Playback {
  int64_t samples = 0;
  int64_t blocks = 0;
  double seconds = 0;
  double worst_seconds = 0;
  int64_t worst_block = 0;

  void add_block(std::chrono::duration<double> time) {
    seconds += time.count();
    if (time.count() > worst_seconds) {
      worst_seconds = time.count();
      worst_block = blocks;
    }
    ++blocks;
  }
};

/// Either writer may be null. Silence follows the file until all that belongs to it has come out.
Playback play(SoundReader& reader, BlockAdapter& adapter, SoundWriter* sound, RowWriter* rows) {
  const ferrule_block_adapter_info info = adapter.info();
  const auto block = static_cast<int64_t>(info.frame);
  const int64_t latency = rows != nullptr ? rows->latency() : static_cast<int64_t>(info.latency);
  const Block in(info.input_channels, info.frame);
  const Block out(info.output_channels, info.frame);
  tools::ProgressBar progress("playing",
                              static_cast<double>(reader.expected_length().value_or(0)) / reader.rate());
  Playback playback;
  for (int64_t start = 0;; start += block) {
    playback.samples += static_cast<int64_t>(reader.read(in.channels(), info.frame));
    DeferredInterrupt::check();
    if (start - latency >= playback.samples) return playback;
    const double position = static_cast<double>(start) / reader.rate();
    ferrule_status status;
    const auto begin = std::chrono::steady_clock::now();
    if (!adapter.process(in.channels().data(), out.channels().data(), info.frame, &status))
      throw Error(fmt::format("in the block at {:.3f} s: {}", position, status.message), status.code);
    playback.add_block(std::chrono::steady_clock::now() - begin);

    const auto place = [&](int64_t sample) {
      return static_cast<size_t>(std::clamp<int64_t>(sample + latency - start, 0, block));
    };
    if (sound != nullptr) sound->write(out.channels(), place(0), place(playback.samples));
    if (rows != nullptr) rows->add(adapter.instance(), playback.samples);
    progress.show(position);
  }
}

std::string report(const Playback& playback, const SoundReader& reader, const Fit& fit) {
  const ferrule_block_adapter_info info = fit.adapter.info();
  const double rate = reader.rate();
  const double length = static_cast<double>(playback.samples) / rate;
  const double block = static_cast<double>(info.frame) / rate;
  const auto time = [](double seconds) { return tools::duration_text(seconds * 1e6); };
  const auto channels = [](size_t count) { return tools::counted(count, "channel"); };
  std::vector<std::vector<std::string>> rows{
      {"input", fmt::format("{} at {} Hz, {}", time(length), reader.rate(), channels(reader.channels()))},
      {"blocks", fmt::format("{} of {} samples, {} each", playback.blocks, info.frame, time(block))},
      {"real-time factor",
       fmt::format("{:.3g} ({:.1f} times real time)", playback.seconds / length, length / playback.seconds)},
      {"worst block",
       fmt::format("{} ({:.1f}% of its length), at {:.3f} s", time(playback.worst_seconds),
                   100 * playback.worst_seconds / block, static_cast<double>(playback.worst_block) * block)}};
  if (info.output_channels > 0) {
    rows.insert(rows.begin() + 1,
                {"output", fmt::format("{}, {}, moved back by a latency of {} samples", fit.output,
                                       channels(info.output_channels), info.latency)});
  }
  return tools::table_text(rows, "<<");
}

void tell(const char* kind, const std::vector<std::string>& lines) {
  for (const std::string& line : lines) std::cerr << kind << ": " << line << '\n';
}

}  // namespace

bool wants_audio(const Request& request) {
  if (request.audio.empty()) {
    if (request.block > 0 || request.context > 0) throw UsageError("--block and --context need --audio");
    return false;
  }
  if (request.calls > 0) throw UsageError("--calls does not go with --audio, whose length decides");
  const std::string& output = request.output;
  if (std::error_code ignored; std::filesystem::equivalent(request.audio, output, ignored))
    throw UsageError(tools::printable(output) + " is the audio itself, and would be replaced");
  if (output.empty() || SoundWriter::can_write(output) || RowWriter::can_write(output)) return true;
  throw UsageError(
      fmt::format("{} must end in {}, .csv, .npz or .npy", tools::printable(output), SoundWriter::endings()));
}

void play_audio(const Request& request, const Program& program, const InstanceOptions& instance,
                const CompileOptions& options) {
  const size_t method = instance.method;
  SoundReader reader(request.audio);
  const Feeds feeds = choose_feeds(program, method, read_inputs(request.inputs), reader.rate());
  check_sample_rate(program, method, options, feeds, request.audio, reader.rate());
  tell("note", feeds.notes);
  const bool wants_sound = SoundWriter::can_write(request.output);
  Fit fit = fit_adapter(request, program, instance, feeds, reader.channels(), wants_sound);
  tell("warning", fit.warnings);

  const DeferredInterrupt interrupt;
  const ferrule_block_adapter_info info = fit.adapter.info();
  std::optional<SoundWriter> sound;
  std::optional<RowWriter> rows;
  if (wants_sound) sound.emplace(request.output, reader.rate(), info.output_channels);
  if (RowWriter::can_write(request.output))
    rows.emplace(request.output, program, method, reader.rate(), static_cast<int64_t>(info.frame));
  const Playback playback = play(reader, fit.adapter, sound ? &*sound : nullptr, rows ? &*rows : nullptr);
  if (rows) rows->commit();
  if (sound) {
    sound->commit();
    tell("warning", sound->warnings());
  }
  if (reader.is_cut_off())
    tell("warning", {tools::printable(request.audio) + " seems to be cut off: all that it holds was played"});
  std::cout << report(playback, reader, fit);
}

}  // namespace ferrule::cli
