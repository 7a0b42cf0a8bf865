#pragma once

#include <sndfile.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ferrule::cli {

/// Any file that libsndfile reads. Errors name the file.
class SoundReader {
 public:
  explicit SoundReader(const std::string& path);

  int rate() const { return info_.samplerate; }
  size_t channels() const { return static_cast<size_t>(info_.channels); }
  /// In samples, if the file tells.
  std::optional<int64_t> expected_length() const;
  /// Whether its end is missing in a way that leaves the rest readable.
  bool is_cut_off() const;

  /// Fills `count` samples of each channel, with zeros past the file's end. Returns how many are the file's.
  size_t read(std::span<float* const> channels, size_t count);

 private:
  [[noreturn]] void fail(const std::string& reason) const;

  std::string path_;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_;
  std::vector<float> interleaved_;
  int64_t position_ = 0;
  bool has_ended_ = false;
};

}  // namespace ferrule::cli
