// Fits the block adapter to what the command line asks for, or says which flag would.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/audio/feeds.h"
#include "cli/request.h"
#include "ferrule/block_adapter.hpp"

namespace ferrule::cli {

struct Fit {
  /// Each block of `info().frame` samples makes one call.
  BlockAdapter adapter;
  /// The output that is the sound, if one was wanted.
  std::string output;
  std::vector<std::string> warnings;
};

Fit fit_adapter(const Request& request, const Program& program, const InstanceOptions& settings,
                const Feeds& feeds, size_t channels, bool wants_sound);

/// A block of samples for each channel.
class Block {
 public:
  Block(size_t channels, size_t samples) : samples_(channels * samples) {
    for (size_t i = 0; i < channels; ++i) channels_.push_back(&samples_[i * samples]);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  std::span<float* const> channels() const { return channels_; }
  std::span<float> samples() { return samples_; }

 private:
  std::vector<float> samples_;
  std::vector<float*> channels_;
};

}  // namespace ferrule::cli
