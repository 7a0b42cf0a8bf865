#include "cli/audio/sound_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>

#include "ferrule/error.hpp"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

struct SoundKind {
  const char* ending;
  int format;
};

/// The finest that each kind has. RF64 is written as plain WAV unless it passes 4 GB.
constexpr SoundKind kSoundKinds[] = {
    {".wav", SF_FORMAT_RF64 | SF_FORMAT_FLOAT},   {".flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_24},
    {".ogg", SF_FORMAT_OGG | SF_FORMAT_VORBIS},   {".opus", SF_FORMAT_OGG | SF_FORMAT_OPUS},
    {".aiff", SF_FORMAT_AIFF | SF_FORMAT_PCM_24}, {".caf", SF_FORMAT_CAF | SF_FORMAT_FLOAT},
};

constexpr size_t kSamplesInWrite = 8192;

int sound_format_of(const std::string& path) {
  for (const SoundKind& kind : kSoundKinds) {
    if (ending_of(path) == kind.ending) return kind.format;
  }
  return 0;
}

}  // namespace

std::string ending_of(const std::string& path) {
  std::string ending = std::filesystem::path(path).extension().string();
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return ending;
}

bool SoundWriter::can_write(const std::string& path) { return sound_format_of(path) != 0; }

std::string SoundWriter::endings() {
  std::vector<std::string> endings;
  for (const SoundKind& kind : kSoundKinds) endings.emplace_back(kind.ending);
  return tools::joined(endings, ", ");
}

SF_VIRTUAL_IO SoundWriter::callbacks() {
  static constexpr auto self = [](void* writer) -> SoundWriter& {
    return *static_cast<SoundWriter*>(writer);
  };
  return {
      .get_filelen = [](void* writer) { return self(writer).length_; },
      .seek =
          [](sf_count_t offset, int whence, void* writer) {
            SoundWriter& to = self(writer);
            const sf_count_t origin = whence == SEEK_END ? to.length_ : to.position_;
            return to.position_ = whence == SEEK_SET ? offset : origin + offset;
          },
      .read = [](void*, sf_count_t, void*) { return sf_count_t{0}; },
      .write = [](const void* data, sf_count_t count, void* writer) -> sf_count_t {
        SoundWriter& to = self(writer);
        try {
          to.target_.write_at(static_cast<uint64_t>(to.position_),
                              {static_cast<const std::byte*>(data), static_cast<size_t>(count)});
        } catch (const std::exception&) {
          to.write_error_ = std::current_exception();
          return 0;
        }
        to.position_ += count;
        to.length_ = std::max(to.length_, to.position_);
        return count;
      },
      .tell = [](void* writer) { return self(writer).position_; },
  };
}

SoundWriter::SoundWriter(const std::string& path, int rate, size_t channels)
    : path_(path), channels_(channels), target_(path) {
  SF_INFO info{.samplerate = rate, .channels = static_cast<int>(channels), .format = sound_format_of(path)};
  holds_any_float_ = (info.format & SF_FORMAT_SUBMASK) == SF_FORMAT_FLOAT;
  SF_VIRTUAL_IO io = callbacks();
  file_.reset(sf_open_virtual(&io, SFM_WRITE, &info, this));
  require(file_ != nullptr,
          fmt::format("{} channels at {} Hz: {}", channels, rate, sf_strerror(nullptr)).c_str());
  sf_command(file_.get(), SFC_RF64_AUTO_DOWNGRADE, nullptr, SF_TRUE);
  sf_command(file_.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
}

void SoundWriter::require(bool succeeded, const char* reason) const {
  if (write_error_) std::rethrow_exception(write_error_);
  if (succeeded) return;
  throw Error(fmt::format("{}: cannot write the sound: {}", tools::printable(path_), reason),
              FERRULE_IO_ERROR);
}

float SoundWriter::checked(float sample) {
  if (!std::isfinite(sample)) {
    ++not_finite_;
    return holds_any_float_ ? sample : 0;
  }
  peak_ = std::max(peak_, std::abs(sample));
  too_loud_ += std::abs(sample) > 1 ? 1 : 0;
  return holds_any_float_ ? sample : std::clamp(sample, -1.0F, 1.0F);
}

void SoundWriter::write(std::span<float* const> channels, size_t begin, size_t end) {
  for (size_t i = begin; i < end; ++i) {
    for (const float* channel : channels) interleaved_.push_back(checked(channel[i]));
    if (interleaved_.size() >= kSamplesInWrite) flush();
  }
}

void SoundWriter::flush() {
  const auto count = static_cast<sf_count_t>(interleaved_.size() / channels_);
  const bool is_whole = sf_writef_float(file_.get(), interleaved_.data(), count) == count;
  require(is_whole, sf_strerror(file_.get()));
  interleaved_.clear();
}

void SoundWriter::commit() {
  flush();
  const int error = sf_close(file_.release());
  require(error == SF_ERR_NO_ERROR, sf_error_number(error));
  target_.commit();
}

std::vector<std::string> SoundWriter::warnings() const {
  std::vector<std::string> warnings;
  if (too_loud_ > 0) {
    warnings.push_back(fmt::format(
        "{} samples are past full scale, by up to {:.1f} dB, and {}", too_loud_, 20 * std::log10(peak_),
        holds_any_float_ ? "are kept, though a player may clip them" : "were clipped: a .wav keeps them"));
  }
  if (not_finite_ > 0) {
    warnings.push_back(fmt::format("{} samples are NaN or infinite{}", not_finite_,
                                   holds_any_float_ ? "" : ", and were written as silence"));
  }
  return warnings;
}

}  // namespace ferrule::cli
