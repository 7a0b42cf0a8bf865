#include "stream/schedule.h"

#include <numeric>

namespace ferrule::stream {

using ir::Size;

namespace {

/// The least n for which `holds`, which stays true from there on.
template <class Condition>
int64_t first_sample_where(const Condition& holds) {
  constexpr int64_t kLongestWait = 1 << 24;
  if (!holds(kLongestWait))
    unsupported("cannot stream a model that looks over {} samples ahead", kLongestWait);
  int64_t low = 0;
  for (int64_t high = kLongestWait; low < high;) {
    const int64_t middle = std::midpoint(low, high);
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

int64_t steps_in(const Reach& reach, int64_t positions) {
  return ferrule::floor_div(positions - reach.shift - reach.span, reach.stride) + 1;
}

}  // namespace

int64_t Schedule::Staircase::at(int64_t n) const {
  return values[static_cast<size_t>(n % std::ssize(values))] + n / std::ssize(values) * rise;
}

Schedule::Schedule(const Stages& stages, int64_t period, int64_t zeros)
    : stages_(stages), period_(period), histories_(stages.size()) {
  Staircase samples{std::vector<int64_t>(static_cast<size_t>(period)), period};
  std::iota(samples.values.begin(), samples.values.end(), zeros);
  clocks_.push_back({samples, samples, zeros, 0});

  for (const Stage& stage : stages) {
    size_t shared = 0;
    int sources = 0;
    bool keeps_pace = stage.reach == Reach{};
    for_each_source(stage, [&](size_t source) {
      if (sources++ == 0) shared = clock_of_[source];
      keeps_pace = keeps_pace && clock_of_[source] == shared && stages[source].reach.repeat == 1;
    });
    if (!keeps_pace) clocks_.push_back(clock_after(stage));
    clock_of_.push_back(keeps_pace ? shared : clocks_.size() - 1);
  }
  for (const Clock& each : clocks_) {
    const auto is_steady = [&](int64_t n) { return n >= each.wait && each.complete.at(n) >= each.first; };
    warm_up_ = std::max(warm_up_, first_sample_where(is_steady));
  }
  for (size_t reader = 0; reader < stages.size(); ++reader)
    for_each_source(stages[reader], [&](size_t source) { note_history(reader, source); });
}

Schedule::Clock Schedule::clock_after(const Stage& stage) const {
  const Reach& reach = stage.reach;
  const Staircase unset{std::vector<int64_t>(static_cast<size_t>(period_), kInt64Max)};
  Clock result{unset, unset, kInt64Max, 0};
  for_each_source(stage, [&](size_t source) {
    const Clock& from = clock(source);
    const int64_t repeat = stages_[source].reach.repeat;
    result.complete.rise = result.whole.rise = from.complete.rise * repeat / reach.stride;
    for (size_t n = 0; n < unset.values.size(); ++n) {
      int64_t& whole = result.whole.values[n];
      whole = std::min(whole, steps_in(reach, from.whole.values[n] * repeat + reach.tail));
      // What the model crops from the end of a signal is held back, as if the signal ended here.
      result.complete.values[n] =
          std::min({result.complete.values[n], steps_in(reach, from.complete.values[n] * repeat), whole});
    }
    result.first = std::min(result.first, steps_in(reach, from.first * repeat));
    result.wait = std::max(result.wait, from.wait);
    if (from.first * repeat < reach.needed) {
      result.first = 0;
      result.wait = first_sample_where([&](int64_t n) { return positions(source, n) >= reach.needed; });
    }
  });
  if (reach.tail < 0) result.first = std::min(result.first, result.whole.at(0));
  result.first = std::max<int64_t>(result.first, 0);
  return result;
}

void Schedule::note_history(size_t reader, size_t source) {
  if (clock_of_[reader] == clock_of_[source]) return;
  for (int64_t n = 0; n < warm_up_ + period_; ++n) {
    const int64_t unread = positions(source, n) - stages_[reader].reach.first_read(steps(reader, n));
    histories_[source] = std::max(histories_[source], unread);
  }
}

Size Schedule::steps(size_t stage, const Size& n) const {
  if (n.is_constant()) return steps(stage, n.constant());
  const Clock& own = clock(stage);
  const auto jump = [&](int64_t at) { return own.complete.at(at + 1) - own.complete.at(at); };
  const auto repeats_every = [&](int64_t length) {
    if (period_ % length != 0) return false;
    for (int64_t at = length; at < period_; ++at) {
      if (jump(at) != jump(at - length)) return false;
    }
    return true;
  };
  int64_t length = 1;
  while (!repeats_every(length)) ++length;

  Size count = own.complete.at(0);
  for (int64_t at = 0; at < length; ++at) {
    if (jump(at) != 0) count = count + jump(at) * floor_div(n + (length - 1 - at), length);
  }
  return select(less(n, own.wait), own.first, max(count, own.first));
}

int64_t Schedule::cropped(size_t stage) const {
  const Stage& own = stages_[stage];
  int64_t least = kInt64Max;
  for (int64_t n = 0; n < period_; ++n) {
    const int64_t length = clock(stage).whole.at(n) * own.reach.repeat;
    least = std::min(least, n - ferrule::floor_div(length * own.rate.samples, own.rate.positions));
  }
  return std::max<int64_t>(least, 0);
}

int64_t Schedule::latency(size_t stage) const {
  const Rate& rate = stages_[stage].rate;
  return first_sample_where([&](int64_t delay) {
    for (int64_t n = warm_up_; n < warm_up_ + period_; ++n) {
      if (positions(stage, n + delay) < n * rate.positions / rate.samples) return false;
    }
    return true;
  });
}

int64_t Schedule::receptive_field(size_t stage) const {
  constexpr ir::Range kNothing{kInt64Max, kInt64Min};
  const auto widen = [](ir::Range& range, ir::Range more) {
    range = {std::min(range.min, more.min), std::max(range.max, more.max)};
  };
  int64_t widest = 0;
  for (int64_t step = 0; step < clock(stage).complete.rise; ++step) {
    const int64_t position = step * stages_[stage].reach.repeat;
    std::vector<ir::Range> needed(stage + 1, kNothing);
    needed[stage] = {position, position};
    ir::Range samples = kNothing;
    for (size_t reader = stage + 1; reader-- > 0;) {
      if (needed[reader].min > needed[reader].max) continue;
      const Reach& reach = stages_[reader].reach;
      const auto start = [&](int64_t at) {
        return ferrule::floor_div(at, reach.repeat) * reach.stride + reach.shift;
      };
      const ir::Range read{start(needed[reader].min), start(needed[reader].max) + reach.span - 1};
      if (stages_[reader].operands.empty()) widen(samples, read);
      for_each_source(stages_[reader], [&](size_t source) { widen(needed[source], read); });
    }
    widest = std::max(widest, samples.max - samples.min + 1);
  }
  return widest;
}

}  // namespace ferrule::stream
