#include "tools/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "tools/wording.h"

namespace ferrule::tools {
namespace {

constexpr std::chrono::milliseconds kQuietTime(1000);
constexpr std::chrono::milliseconds kRedrawTime(100);

/// A line that wrapped could not be drawn over.
size_t widest_line() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1U : 79;
}

}  // namespace

ProgressLine::ProgressLine(CompileOptions& options) {
  if (isatty(STDERR_FILENO) == 0) return;
  options.on_progress = [this](std::string_view stage, double done) {
    const std::scoped_lock lock(mutex_);
    stage_ = stage;
    done_ = done;
  };
  options.on_warning = [this, warn = options.on_warning](const std::string& warning) {
    const std::scoped_lock lock(mutex_);
    clear();
    if (warn) warn(warning);
  };
  painter_ = std::thread([this] { draw_until_ended(); });
}

ProgressLine::~ProgressLine() {
  if (!painter_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
    clear();
  }
  ended_.notify_one();
  painter_.join();
}

void ProgressLine::draw_until_ended() {
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  for (auto wait = kQuietTime; !ended_.wait_for(lock, wait, [&] { return has_ended_; }); wait = kRedrawTime) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const std::string line =
        fmt::format("compiling: {} {:.0f}% ({:.1f} s)", printable(stage_), 100 * done_, elapsed.count())
            .substr(0, widest_line());
    std::fputs(fmt::format("\r{:<{}}", line, drawn_width_).c_str(), stderr);
    drawn_width_ = line.size();
  }
}

void ProgressLine::clear() {
  if (drawn_width_ > 0) std::fputs(('\r' + std::string(drawn_width_, ' ') + '\r').c_str(), stderr);
  drawn_width_ = 0;
}

}  // namespace ferrule::tools
