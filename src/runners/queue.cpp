#include "runners/queue.h"

#include <algorithm>

#include "runners/sequence.h"

namespace ferrule::runners {
namespace {

constexpr size_t kDefaultTokensInPack = 1024;
/// Adding a longer one to the clock might overflow.
constexpr std::chrono::microseconds kLongestTimeout = std::chrono::hours(24 * 365);

/// Only a pack is limited by them.
int64_t packed_tokens(const Request& request, int64_t first, int64_t rows) {
  int64_t tokens = 0;
  for (int64_t row = first; request.route == Route::kPacked && row < first + rows; ++row)
    tokens += request.used[static_cast<size_t>(row)];
  return tokens;
}

}  // namespace

Queue::Queue(const RunnerOptions& options)
    : most_waiting_(options.max_queue),
      most_bytes_(options.max_queue_bytes),
      most_tokens_(static_cast<int64_t>(
          std::min<size_t>(options.max_tokens > 0 ? options.max_tokens : kDefaultTokensInPack, INT32_MAX))),
      timeout_(std::min(options.timeout, kLongestTimeout)) {}

bool Queue::is_full(size_t bytes) const {
  return waiting_ > 0 && (waiting_ >= most_waiting_ || bytes_ + bytes > most_bytes_);
}

bool Queue::is_full_batch(const Request& leader, int64_t rows, int64_t tokens) const {
  return rows >= leader.most_rows || tokens >= most_tokens_;
}

bool Queue::needs_no_wait(const Request& request) const {
  if (request.sequence != nullptr && request.sequence->latest != nullptr) return false;
  const int64_t tokens = packed_tokens(request, 0, request.rows);
  return request.rows <= request.most_rows && (request.rows == 1 || tokens <= most_tokens_) &&
         (timeout_.count() == 0 || is_full_batch(request, request.rows, tokens));
}

void Queue::add(Request& request) {
  // Each request that waits may come to need a line, and release() cannot fail.
  if (lines_.capacity() <= waiting_) lines_.reserve(2 * waiting_ + 1);
  ++waiting_;
  bytes_ += request.input_bytes;
  request.arrival = Clock::now();
  Request* const before =
      request.sequence != nullptr ? std::exchange(request.sequence->latest, &request) : nullptr;
  if (before == nullptr) return join_line(request);
  before->next_in_sequence = &request;
}

void Queue::bypass(Request& request) {
  if (request.sequence != nullptr) request.sequence->latest = &request;
}

void Queue::release(Request& request) noexcept {
  if (request.next_in_sequence != nullptr) return join_line(*request.next_in_sequence);
  if (request.sequence != nullptr) request.sequence->latest = nullptr;
}

void Queue::join_line(Request& request) {
  const int64_t tokens = packed_tokens(request, 0, request.rows);
  for (Line& line : lines_) {
    if (line.shape_hash != request.shape_hash || !can_share_call(*line.first, request)) continue;
    line.last->next_in_line = &request;
    line.last = &request;
    line.rows += request.rows;
    line.tokens += tokens;
    return;
  }
  lines_.push_back({request.shape_hash, &request, &request, request.rows, tokens});
}

Queue::Clock::time_point Queue::take(std::vector<Piece>& pieces, size_t idle, bool hurry) noexcept {
  pieces.clear();
  // Nothing can join a full queue, so waiting would gain nothing.
  const bool may_wait = timeout_.count() > 0 && !hurry && !is_full(0);
  const Clock::time_point now = may_wait ? Clock::now() : Clock::time_point();
  Clock::time_point next_due = Clock::time_point::max();
  Line* oldest = nullptr;
  for (Line& line : lines_) {
    const Clock::time_point due = line.first->arrival + timeout_;
    if (may_wait && now < due && !is_full_batch(*line.first, line.rows, line.tokens)) {
      next_due = std::min(next_due, due);
    } else if (oldest == nullptr || line.first->arrival < oldest->first->arrival) {
      oldest = &line;
    }
  }
  if (oldest == nullptr) return next_due;
  // The other lines keep some of the idle workers busy. Whoever set a timeout prefers full batches.
  const bool shares = timeout_.count() == 0 && idle > lines_.size();
  take_from(*oldest, pieces, shares ? static_cast<int64_t>(idle - lines_.size() + 1) : 1);
  return now;
}

void Queue::take_from(Line& line, std::vector<Piece>& pieces, int64_t sharers) {
  const bool is_packed = line.first->route == Route::kPacked;
  const int64_t most_rows = line.first->most_rows;
  // A call costs as much as its least number of rows, however few are real.
  const int64_t share = is_packed
                            ? (line.tokens + sharers - 1) / sharers
                            : std::max((line.rows + sharers - 1) / sharers, line.first->method->rows.min);
  int64_t rows = 0;
  int64_t tokens = 0;
  bool has_more = true;
  while (has_more && (is_packed ? tokens : rows) < share && pieces.size() < kMostPieces) {
    const Request& request = *line.first;
    const int64_t left = request.rows - request.taken_rows;
    int64_t count = std::min(left, most_rows - rows);
    for (int64_t i = 0; is_packed && i < count; ++i) {
      const int64_t length = packed_tokens(request, request.taken_rows + i, 1);
      if (tokens > 0 && tokens + length > most_tokens_) {
        count = i;
      } else {
        tokens += length;
      }
    }
    if (count == 0) return;
    rows += count;
    has_more = count == left && request.next_in_line != nullptr;
    pieces.push_back(take_rows(line, count));
  }
}

Piece Queue::take_any() noexcept {
  Line& line = lines_.back();
  return take_rows(line, line.first->rows - line.first->taken_rows);
}

/// Ends the line if that empties it.
Piece Queue::take_rows(Line& line, int64_t rows) {
  Request& request = *line.first;
  const Piece piece{&request, request.taken_rows, rows};
  line.rows -= rows;
  line.tokens -= packed_tokens(request, piece.first, rows);
  request.taken_rows += rows;
  if (request.taken_rows < request.rows) return piece;
  --waiting_;
  bytes_ -= request.input_bytes;
  line.first = request.next_in_line;
  if (line.first == nullptr) {
    line = lines_.back();
    lines_.pop_back();
  }
  return piece;
}

}  // namespace ferrule::runners
