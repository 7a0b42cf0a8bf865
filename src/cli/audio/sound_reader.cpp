#include "cli/audio/sound_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>

#include "ferrule/error.hpp"
#include "tools/wording.h"

namespace ferrule::cli {

SoundReader::SoundReader(const std::string& path)
    : path_(path), file_(sf_open(path.c_str(), SFM_READ, &info_), sf_close) {
  if (file_) return;
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) fail("it is a folder");
  fail(std::filesystem::file_size(path, ignored) == 0 ? "it is empty" : sf_strerror(nullptr));
}

void SoundReader::fail(const std::string& reason) const {
  throw Error(fmt::format("{}: cannot read the sound: {}", tools::printable(path_), tools::printable(reason)),
              FERRULE_INVALID_FILE);
}

std::optional<int64_t> SoundReader::expected_length() const {
  if (info_.seekable == 0 || info_.frames <= 0 || info_.frames == SF_COUNT_MAX) return std::nullopt;
  return info_.frames;
}

bool SoundReader::is_cut_off() const {
  // An Ogg file's length is on its last page.
  if ((info_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_OGG) return info_.seekable != 0 && !expected_length();
  // libsndfile shortens a WAV or AIFF file to what is there, and says so only in its log.
  std::array<char, 4096> text{};
  sf_command(file_.get(), SFC_GET_LOG_INFO, text.data(), static_cast<int>(text.size() - 1));
  std::istringstream log(text.data());
  for (std::string line; std::getline(log, line);) {
    const auto has = [&](const char* words) { return line.find(words) != std::string::npos; };
    if ((has("data :") || has("SSND :")) && has("(should be")) return true;
  }
  return false;
}

size_t SoundReader::read(std::span<float* const> channels, size_t count) {
  interleaved_.resize(count * channels.size());
  const auto got = static_cast<size_t>(
      has_ended_ ? 0 : sf_readf_float(file_.get(), interleaved_.data(), static_cast<sf_count_t>(count)));
  position_ += static_cast<int64_t>(got);
  if (sf_error(file_.get()) != SF_ERR_NO_ERROR)
    fail(fmt::format("it is damaged after {} samples: {}", position_, sf_strerror(file_.get())));
  has_ended_ = got < count;
  // An MP3 file's length may be an estimate.
  const bool is_length_exact = (info_.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG;
  if (has_ended_ && is_length_exact && position_ < expected_length().value_or(0))
    fail(fmt::format("it is damaged: it has {} of its {} samples", position_, info_.frames));
  if (has_ended_ && position_ == 0) fail("it holds no samples");
  for (size_t channel = 0; channel < channels.size(); ++channel) {
    for (size_t i = 0; i < got; ++i) channels[channel][i] = interleaved_[i * channels.size() + channel];
    std::fill(channels[channel] + got, channels[channel] + count, 0.0F);
  }
  return got;
}

}  // namespace ferrule::cli
