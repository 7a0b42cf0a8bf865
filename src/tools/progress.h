#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "ferrule/compiler.hpp"

namespace ferrule::tools {

/// While it lives, and from its second second on, a line on standard error says how far a compile has come.
/// It writes nothing unless that is a terminal.
class ProgressLine {
 public:
  /// Sets `on_progress`, and makes `on_warning` clear the line first. It must outlive their use.
  explicit ProgressLine(CompileOptions& options);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

 private:
  void draw_until_ended();

  std::mutex mutex_;
  std::condition_variable ended_;
  std::string stage_ = "reading";
  double done_ = 0;
  size_t drawn_width_ = 0;
  bool has_ended_ = false;
  /// A thread draws, because one step of the compiler may take seconds.
  std::thread painter_;
};

/// While it lives, a bar on standard error says how many seconds of a recording are done, if that is a
/// terminal.
class ProgressBar {
 public:
  /// `total` is 0 if it is not known.
  ProgressBar(std::string label, double total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(double done);

 private:
  std::string label_;
  double total_;
  std::chrono::steady_clock::time_point next_drawing_;
  size_t drawn_width_ = 0;
};

}  // namespace ferrule::tools
