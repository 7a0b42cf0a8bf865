#include "tools/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "tools/wording.h"

namespace ferrule::tools {
namespace {

constexpr std::chrono::milliseconds kQuietTime(1000);
constexpr std::chrono::milliseconds kRedrawTime(100);
constexpr int kBarWidth = 30;

/// A line that wrapped could not be drawn over.
size_t widest_line() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1U : 79;
}

void draw_line(std::string line, size_t& drawn_width) {
  line = line.substr(0, widest_line());
  std::fputs(fmt::format("\r{:<{}}", line, drawn_width).c_str(), stderr);
  drawn_width = line.size();
}

void clear_line(size_t& drawn_width) {
  if (drawn_width > 0) std::fputs(('\r' + std::string(drawn_width, ' ') + '\r').c_str(), stderr);
  drawn_width = 0;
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
    clear_line(drawn_width_);
    if (warn) warn(warning);
  };
  painter_ = std::thread([this] { draw_until_ended(); });
}

ProgressLine::~ProgressLine() {
  if (!painter_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
    clear_line(drawn_width_);
  }
  ended_.notify_one();
  painter_.join();
}

void ProgressLine::draw_until_ended() {
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  for (auto wait = kQuietTime; !ended_.wait_for(lock, wait, [&] { return has_ended_; }); wait = kRedrawTime) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    draw_line(
        fmt::format("compiling: {} {:.0f}% ({:.1f} s)", printable(stage_), 100 * done_, elapsed.count()),
        drawn_width_);
  }
}

ProgressBar::ProgressBar(std::string label, double total)
    : label_(std::move(label)),
      total_(total),
      next_drawing_(isatty(STDERR_FILENO) != 0 ? std::chrono::steady_clock::now()
                                               : std::chrono::steady_clock::time_point::max()) {}

ProgressBar::~ProgressBar() { clear_line(drawn_width_); }

void ProgressBar::show(double done) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_drawing_) return;
  next_drawing_ = now + kRedrawTime;
  if (total_ <= 0) return draw_line(fmt::format("{}: {:.1f} s", label_, done), drawn_width_);
  const double share = std::min(done / total_, 1.0);
  const std::string filled(static_cast<size_t>(share * kBarWidth), '#');
  draw_line(fmt::format("{}: [{:<{}}] {:.0f}% of {:.1f} s", label_, filled, kBarWidth, 100 * share, total_),
            drawn_width_);
}

}  // namespace ferrule::tools
