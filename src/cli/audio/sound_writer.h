#pragma once

#include <sndfile.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compile/atomic_file.h"

namespace ferrule::cli {

/// With its dot, in lower case.
std::string ending_of(const std::string& path);

/// A sound file of the kind that its name ends in, which appears whole or not at all.
class SoundWriter {
 public:
  static bool can_write(const std::string& path);
  static std::string endings();

  SoundWriter(const std::string& path, int rate, size_t channels);

  /// Takes the samples of each channel from `begin` up to `end`.
  void write(std::span<float* const> channels, size_t begin, size_t end);
  void commit();

  /// On samples that are too loud or are not numbers.
  std::vector<std::string> warnings() const;

 private:
  static SF_VIRTUAL_IO callbacks();
  float checked(float sample);
  void flush();
  void require(bool succeeded, const char* reason) const;

  std::string path_;
  size_t channels_;
  bool holds_any_float_ = false;
  std::vector<float> interleaved_;
  int64_t too_loud_ = 0;
  int64_t not_finite_ = 0;
  float peak_ = 0;

  AtomicFile target_;
  sf_count_t position_ = 0;
  sf_count_t length_ = 0;
  /// An exception must not pass through libsndfile, and its encoders overlook some failed writes.
  std::exception_ptr write_error_;
  /// Last, since closing it writes.
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_{nullptr, sf_close};
};

}  // namespace ferrule::cli
