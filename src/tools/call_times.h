// The spread of the times that calls took.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace ferrule::tools {

/// With fewer calls, the 99.9th percentile is only the worst call by another name.
inline constexpr size_t kFewestCallsForP999 = 1000;

struct HistogramBin {
  double from_us = 0;
  double to_us = 0;
  size_t calls = 0;
};

struct CallTimes {
  /// `times_us` must not be empty.
  static CallTimes of(std::vector<double> times_us);

  size_t calls = 0;
  double min_us = 0;
  double median_us = 0;
  double p99_us = 0;
  std::optional<double> p999_us;
  double max_us = 0;
  double calls_per_second = 0;
  /// From the fastest call to the worst, each bin ending the same factor above its start.
  std::vector<HistogramBin> histogram;
};

/// By nearest rank. It reorders `values`.
double quantile(std::vector<double>& values, size_t thousandths);

/// From the median to the worst, for `table_text`.
std::vector<std::vector<std::string>> percentile_rows(const CallTimes& times);
std::string histogram_text(const CallTimes& times);
std::string to_json(const CallTimes& times);

}  // namespace ferrule::tools
