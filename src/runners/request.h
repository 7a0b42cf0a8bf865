// A request on its way through a queue.
#pragma once

#include <mutex>

#include "runners/arrays.h"
#include "runners/method.h"

namespace ferrule::runners {

enum class Route {
  kAlone,    ///< one call, on the inputs as they are
  kBatched,  ///< its rows go into calls with others of the same shape
  kPadded,   ///< likewise, with others of about its length: all are filled or cut to the longest
  kPacked,   ///< its rows go end to end with others, into the method's packed form
};

struct Request {
  // Set before it joins the queue.
  const Method* method = nullptr;
  Route route = Route::kAlone;
  /// Row-major, in the method's order.
  InputBlock inputs;
  size_t input_bytes = 0;
  int64_t rows = 1;
  /// The most rows in a call that it leads.
  int64_t most_rows = 1;
  /// The most positions in a pack.
  int64_t most_tokens = 0;
  /// Equal for requests that may share a call.
  uint64_t shape_hash = 0;
  /// For sequences: its length as it came, and as it is in `inputs`.
  int64_t own_length = 0;
  int64_t call_length = 0;
  /// The least at which it may run. That is less only for Route::kPadded.
  int64_t least_length = 0;
  /// For each row of a sequence: how many positions are not padding.
  std::vector<int64_t> used;
  /// Whether those come first, and the outputs after them are zeros.
  bool drops_padding = false;
  std::string output_prefix;
  std::shared_ptr<Sequence> sequence;
  Runner::Callback done;

  // Under the queue's lock.
  std::chrono::steady_clock::time_point arrival;
  Request* next_in_line = nullptr;
  Request* next_in_sequence = nullptr;
  int64_t taken_rows = 0;
  int64_t finished_rows = 0;

  /// Several workers may each have some of its rows. They write those unlocked, once the outputs are made.
  std::mutex result_mutex;
  Outputs outputs;
  std::exception_ptr error;
};

/// Some rows of a request. One that runs alone is a single piece, with `rows` of 1.
struct Piece {
  Request* request;
  int64_t first;
  int64_t rows;
};

/// How a runner would have its requests run.
struct Policy {
  bool packs = false;
  bool drop_padding = false;
  size_t max_batch = 0;
};

/// What a request may differ by from the method's own shapes.
Leeway leeway_of(const Method& method, const Policy& policy);

/// Picks the request's route, and sets its inputs from `tensors`, which have been checked. Without
/// `must_copy` it points at those that it can use as they are.
void plan(Request& request, std::span<const ferrule_tensor> tensors, const Policy& policy, bool must_copy);

bool can_share_call(const Request& a, const Request& b);

/// Gives the finished outputs the request's own length and names.
void finish_outputs(Request& request);
inline bool needs_finishing(const Request& request) {
  return request.call_length != request.own_length || request.drops_padding || !request.output_prefix.empty();
}

}  // namespace ferrule::runners
