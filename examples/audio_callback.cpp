// Uses a model in an audio callback. The "sound card" here is a thread that asks for blocks of changing
// sizes, and its samples come from standard input and go to standard output, as mono float32:
//
//   example_audio_callback effect.fer 0.5 < in.f32 > out.f32
//
// The model's first input is the audio, and its second a gain of shape [1].
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ferrule/block_adapter.hpp>
#include <iostream>
#include <thread>

namespace {

class Effect {
 public:
  /// All that allocates or may throw happens here, before the audio starts.
  explicit Effect(const ferrule::Program& program) : adapter_(make_adapter(program)) {
    if (!adapter_.is_real_time())
      throw ferrule::Error("the model has sizes with no bound: compile it with --dim");
    if (adapter_.info().output_channels != 1) throw ferrule::Error("the model's output is not mono");
  }

  /// A plug-in reports this to its host, which delays the other tracks to match.
  size_t latency() const { return adapter_.latency(); }

  /// For any thread.
  void set_gain(float gain) { gain_.store(gain, std::memory_order_relaxed); }

  /// For the audio thread: it works in place, and neither allocates, locks nor calls the system.
  void process(float* const* channels, size_t samples) noexcept {
    const float gain = gain_.load(std::memory_order_relaxed);
    ferrule_status* status = has_failed_.load(std::memory_order_relaxed) ? nullptr : &first_failure_;
    if (!adapter_.set_input(kGain, ferrule::view(&gain, kGainShape), status) ||
        !adapter_.process(channels, channels, samples, status)) {
      has_failed_.store(true, std::memory_order_release);
    }
  }

  /// For any thread, since the audio thread must not print. Null if all is well.
  const char* failure() const {
    return has_failed_.load(std::memory_order_acquire) ? first_failure_.message : nullptr;
  }

 private:
  static constexpr size_t kGain = 1;
  static constexpr std::array<int64_t, 1> kGainShape = {1};

  static ferrule::BlockAdapter make_adapter(const ferrule::Program& program) {
    const float unity = 1;
    const std::array inputs = {ferrule_tensor{}, ferrule::view(&unity, kGainShape)};
    return ferrule::BlockAdapter(program,
                                 {.channels = 1, .inputs = inputs.data(), .input_count = inputs.size()});
  }

  ferrule::BlockAdapter adapter_;
  std::atomic<float> gain_{1};
  std::atomic<bool> has_failed_{false};
  ferrule_status first_failure_{};
};

void act_as_sound_card(Effect& effect) {
  std::array<float, 512> block{};
  float* const channels[] = {block.data()};
  for (size_t wanted = 1;; wanted = (wanted * 37 + 11) % block.size() + 1) {
    const size_t samples = std::fread(block.data(), sizeof(float), wanted, stdin);
    if (samples == 0) return;
    effect.process(channels, samples);
    std::fwrite(block.data(), sizeof(float), samples, stdout);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " MODEL.fer GAIN < IN.f32 > OUT.f32\n";
    return 2;
  }
  try {
    Effect effect(ferrule::Program::load(argv[1]));
    std::cerr << "latency: " << effect.latency() << " samples\n";
    effect.set_gain(std::strtof(argv[2], nullptr));
    std::thread([&] { act_as_sound_card(effect); }).join();
    if (effect.failure() != nullptr) throw ferrule::Error(effect.failure());
  } catch (const ferrule::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
