#include "tools/runner_requests.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "base/dtype.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

constexpr size_t kMostDistinctRequests = 256;
constexpr size_t kMostRequestBytes = size_t{64} << 20;
constexpr int64_t kLongestWithoutBound = 128;

void fill_with_ones(Array& array) {
  visit_dtype(static_cast<DType>(array.dtype), [&]<class T>(T) {
    const T one(1);
    for (size_t at = 0; at < array.bytes.size(); at += sizeof(T))
      std::memcpy(&array.bytes[at], &one, sizeof(T));
  });
}

/// In a method that is not batched, a first axis that varies can still hold a request's rows.
int row_axis(const ferrule_port& port, const ferrule_batching& batching) {
  if (port.batch_axis >= 0 || batching.why_not_batched == nullptr) return port.batch_axis;
  return port.rank > 0 && port.shape[0] < 0 ? 0 : -1;
}

void set_rows(const Samples& samples, std::span<const ferrule_port> ports, int64_t rows,
              std::vector<Shape>& shapes) {
  const ferrule_batching batching = samples.program().batching(samples.method());
  bool has_rows = !shapes.empty() && !shapes[0].empty() && shapes[0][0] == rows;
  for (size_t i = 0; i < ports.size(); ++i) {
    const int axis = row_axis(ports[i], batching);
    if (axis < 0 || shapes[i].size() != ports[i].rank) continue;
    int64_t& size = shapes[i][static_cast<size_t>(axis)];
    if (samples.has_given_shape(i) && size != rows) {
      throw Error(fmt::format("each request is to have {} rows, but input {} was given with {}", rows,
                              in_quotes(ports[i].name), size));
    }
    size = rows;
    has_rows = true;
  }
  if (has_rows) return;
  throw Error(
      fmt::format("a request cannot have {} rows, since the method has no batch axis{}", rows,
                  batching.why_not_batched != nullptr ? ": " + printable(batching.why_not_batched) : ""));
}

bool may_be_one_row(const Samples& samples, std::span<const ferrule_port> ports) {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].batch_axis >= 0 && samples.has_given_shape(i)) return false;
  }
  return samples.program().batching(samples.method()).why_not_batched == nullptr;
}

struct LengthRange {
  int64_t shortest = 1;
  /// Negative if the lengths are not to vary.
  int64_t longest = -1;
};

void set_lengths(std::span<const ferrule_port> ports, int64_t length, std::vector<Shape>& shapes) {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].length_axis >= 0) shapes[i][static_cast<size_t>(ports[i].length_axis)] = length;
  }
}

RunnerRequest noise_request(const Samples& samples, uint64_t call, std::span<const Shape> shapes) {
  RunnerRequest request = samples.inputs(call, shapes);
  const int mask = samples.program().batching(samples.method()).mask;
  if (mask >= 0 && !samples.is_given(static_cast<size_t>(mask)))
    fill_with_ones(request[static_cast<size_t>(mask)]);
  return request;
}

/// A table of positions that is read by index sets a bound that only a call finds. If every length fails,
/// the cause is another, and the requests will report it.
int64_t longest_that_runs(const Samples& samples, std::span<const ferrule_port> ports,
                          const LengthRange& range) {
  Instance instance = samples.instance(1);
  std::vector<Shape> shapes = samples.shapes();
  for (int64_t length = range.longest; length > range.shortest; length /= 2) {
    set_lengths(ports, length, shapes);
    const RunnerRequest request = noise_request(samples, 0, shapes);
    try {
      instance.run(views_of(request));
      return length;
    } catch (const Error&) {
      continue;
    }
  }
  return range.longest;
}

LengthRange length_range(const Samples& samples, std::span<const ferrule_port> ports) {
  const ferrule_batching batching = samples.program().batching(samples.method());
  LengthRange range;
  const auto limit = [&](int64_t bound) {
    if (bound > 0 && (range.longest < 0 || bound < range.longest)) range.longest = bound;
  };
  for (size_t i = 0; i < ports.size(); ++i) {
    const ferrule_port& port = ports[i];
    if (port.length_axis < 0) continue;
    const bool is_fixed = port.shape[port.length_axis] >= 0;
    if (samples.has_given_shape(i) || (is_fixed && batching.mask < 0)) return {};
    if (!is_fixed) range.shortest = std::max(range.shortest, port.min_shape[port.length_axis]);
    limit(port.max_shape[port.length_axis]);
  }
  if (range.longest < 0) limit(kLongestWithoutBound);
  if (batching.why_not_packed == nullptr) limit(batching.max_packed_length);
  range.longest = std::max(range.longest, range.shortest);
  const auto varies = [](const ferrule_port& port) {
    return port.length_axis >= 0 && port.shape[port.length_axis] < 0;
  };
  if (std::ranges::any_of(ports, varies)) range.longest = longest_that_runs(samples, ports, range);
  return range;
}

}  // namespace

std::vector<RunnerRequest> make_runner_requests(const Samples& samples, int64_t rows, bool vary_lengths) {
  const std::vector<ferrule_port> ports = samples.program().ports(FERRULE_INPUT, samples.method());
  std::vector<Shape> shapes = samples.shapes();
  const LengthRange lengths = vary_lengths ? length_range(samples, ports) : LengthRange();
  if (rows == 0 && vary_lengths && may_be_one_row(samples, ports)) rows = 1;
  if (rows > 0) set_rows(samples, ports, rows, shapes);

  std::mt19937_64 bits(samples.seed());
  std::vector<RunnerRequest> requests;
  for (size_t bytes = 0; requests.size() < kMostDistinctRequests && bytes < kMostRequestBytes;) {
    const uint64_t draw = bits() >> 1;
    const int64_t choices = lengths.longest - lengths.shortest + 1;
    if (choices > 0) set_lengths(ports, lengths.shortest + static_cast<int64_t>(draw) % choices, shapes);
    RunnerRequest request = noise_request(samples, requests.size(), shapes);
    for (const Array& array : request) bytes += array.bytes.size();
    requests.push_back(std::move(request));
  }
  return requests;
}

}  // namespace ferrule::tools
