#pragma once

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
  void clear();

  std::mutex mutex_;
  std::condition_variable ended_;
  std::string stage_ = "reading";
  double done_ = 0;
  size_t drawn_width_ = 0;
  bool has_ended_ = false;
  /// A thread draws, because one step of the compiler may take seconds.
  std::thread painter_;
};

}  // namespace ferrule::tools
