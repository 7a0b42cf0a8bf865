#include "tools/call_times.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/wording.h"

namespace ferrule::tools {
namespace {

constexpr size_t kMostBins = 10;
/// The edges of narrower bins would print alike.
constexpr double kNarrowestBin = 1.02;
/// A coarse clock can time a call at 0.
constexpr double kShortestCallUs = 1e-3;
constexpr size_t kLongestBar = 40;

std::vector<HistogramBin> histogram_of(const std::vector<double>& times, double least, double most) {
  const double base = std::max(least, kShortestCallUs);
  const double span = std::log(std::max(most, base) / base);
  const size_t count = std::clamp<size_t>(static_cast<size_t>(span / std::log(kNarrowestBin)), 1,
                                          std::min(kMostBins, times.size()));
  std::vector<HistogramBin> bins;
  for (size_t i = 1; i <= count; ++i) {
    const double end = base * std::exp(span * static_cast<double>(i) / static_cast<double>(count));
    bins.push_back({bins.empty() ? least : bins.back().to_us, i == count ? most : end});
  }
  for (const double time : times) ++std::ranges::lower_bound(bins, time, {}, &HistogramBin::to_us)->calls;
  return bins;
}

}  // namespace

double quantile(std::vector<double>& values, size_t thousandths) {
  const auto place = values.begin() + static_cast<ptrdiff_t>((values.size() * thousandths + 999) / 1000 - 1);
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

CallTimes CallTimes::of(std::vector<double> times_us) {
  CallTimes times{.calls = times_us.size(),
                  .min_us = std::ranges::min(times_us),
                  .median_us = quantile(times_us, 500),
                  .p99_us = quantile(times_us, 990),
                  .max_us = std::ranges::max(times_us)};
  if (times.calls >= kFewestCallsForP999) times.p999_us = quantile(times_us, 999);
  const double total_us = std::max(std::reduce(times_us.begin(), times_us.end()), kShortestCallUs);
  times.calls_per_second = 1e6 * static_cast<double>(times.calls) / total_us;
  times.histogram = histogram_of(times_us, times.min_us, times.max_us);
  return times;
}

std::vector<std::vector<std::string>> percentile_rows(const CallTimes& times) {
  return {{"median", duration_text(times.median_us)},
          {"p99", duration_text(times.p99_us)},
          {"p99.9", times.p999_us ? duration_text(*times.p999_us)
                                  : "needs " + std::to_string(kFewestCallsForP999) + " calls"},
          {"worst", duration_text(times.max_us)}};
}

std::string histogram_text(const CallTimes& times) {
  const size_t fullest = std::ranges::max(times.histogram, {}, &HistogramBin::calls).calls;
  std::vector<std::vector<std::string>> rows = {{"from", "to", "calls"}};
  for (const auto& [from, to, calls] : times.histogram) {
    // Rounded up, since the rare slow call is what a histogram is read for.
    rows.push_back({duration_text(from), duration_text(to), std::to_string(calls),
                    std::string((calls * kLongestBar + fullest - 1) / fullest, '#')});
  }
  return table_text(rows, ">>><");
}

}  // namespace ferrule::tools
