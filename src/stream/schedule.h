#pragma once

#include <vector>

#include "stream/stage.h"

namespace ferrule::stream {

/// How far each stage has come after n samples. The zeros before the signal are not counted in n.
class Schedule {
 public:
  /// `period` is a number of samples after which every stride has come round.
  Schedule(const Stages& stages, int64_t period, int64_t zeros);

  int64_t period() const { return period_; }
  /// From this many samples on, one period is like the next.
  int64_t warm_up() const { return warm_up_; }

  /// The steps that are complete.
  int64_t steps(size_t stage, int64_t n) const { return clock(stage).at(n); }
  ir::Size steps(size_t stage, const ir::Size& n) const;
  /// How many positions from before a block any reader of the stage may need.
  int64_t history(size_t stage) const { return histories_[stage]; }

  /// By how many samples the stage is shorter than a whole signal whose length suits the strides best.
  int64_t cropped(size_t stage) const;
  int64_t latency(size_t stage) const;
  int64_t receptive_field(size_t stage) const;

 private:
  /// A function of n that rises by the same amount in each period.
  struct Staircase {
    std::vector<int64_t> values;
    int64_t rise = 0;

    int64_t at(int64_t n) const;
  };

  struct Clock {
    /// In the long run: the steps that are complete, and those that a signal which ended there would have.
    Staircase complete;
    Staircase whole;
    /// The steps that the zeros and the padding complete. There are no more before sample `wait`.
    int64_t first = 0;
    int64_t wait = 0;

    int64_t at(int64_t n) const { return n < wait ? first : std::max(first, complete.at(n)); }
  };

  const Clock& clock(size_t stage) const { return clocks_[clock_of_[stage]]; }
  int64_t positions(size_t stage, int64_t n) const { return steps(stage, n) * stages_[stage].reach.repeat; }
  Clock clock_after(const Stage& stage) const;
  void note_history(size_t reader, size_t source);

  const Stages& stages_;
  int64_t period_;
  int64_t warm_up_ = 0;
  std::vector<Clock> clocks_;
  std::vector<size_t> clock_of_;
  std::vector<int64_t> histories_;
};

}  // namespace ferrule::stream
