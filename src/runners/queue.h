#pragma once

#include "runners/request.h"

namespace ferrule::runners {

/// Requests that wait, in lines of those that may share a call. Its user holds a lock, and keeps them alive.
class Queue {
 public:
  using Clock = std::chrono::steady_clock;

  /// The most pieces that take() gives.
  static constexpr size_t kMostPieces = 1024;

  explicit Queue(const RunnerOptions& options);

  /// Whether it has no room for one more request of that size.
  bool is_full(size_t bytes) const;
  bool has_lines() const { return !lines_.empty(); }
  size_t waiting() const { return waiting_; }
  int64_t most_tokens() const { return most_tokens_; }

  /// Whether a request that finds nothing before it would be taken whole and at once.
  bool needs_no_wait(const Request& request) const;

  /// One that comes after another of its sequence waits apart, until release(). It is unchanged if this
  /// throws.
  void add(Request& request);
  /// Notes a request that runs without having waited, so that later ones of its sequence do.
  static void bypass(Request& request);
  /// For a request that is settled: lets the next of its sequence go on.
  void release(Request& request) noexcept;

  /// Sets `pieces`, which has room for kMostPieces, to the next call's. With `idle` workers it leaves the
  /// others their share. If it gives none, it returns when to ask again. In a `hurry` no batch waits to fill.
  Clock::time_point take(std::vector<Piece>& pieces, size_t idle, bool hurry) noexcept;
  /// All that is left of some request, for when there are lines.
  Piece take_any() noexcept;

 private:
  struct Line {
    uint64_t shape_hash;
    Request* first;
    Request* last;
    /// That have not been taken.
    int64_t rows;
    int64_t tokens;
  };

  void join_line(Request& request);
  bool is_full_batch(const Request& leader, int64_t rows, int64_t tokens) const;
  void take_from(Line& line, std::vector<Piece>& pieces, int64_t sharers);
  Piece take_rows(Line& line, int64_t rows);

  const size_t most_waiting_;
  const size_t most_bytes_;
  const int64_t most_tokens_;
  const Clock::duration timeout_;
  std::vector<Line> lines_;
  size_t waiting_ = 0;
  size_t bytes_ = 0;
};

}  // namespace ferrule::runners
