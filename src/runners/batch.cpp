// Gathering rows into one call, and handing its outputs back.
#include "runners/batch.h"

#include <algorithm>
#include <numeric>

#include "runners/errors.h"
#include "runners/padding.h"

namespace ferrule::runners {
namespace {

/// One call of an instance.
class Call {
 public:
  Call(Worker& worker, std::span<const Piece> pieces)
      : worker_(worker),
        pieces_(pieces),
        leader_(*pieces.front().request),
        method_(*leader_.method),
        is_packed_(leader_.route == Route::kPacked) {
    for (const Piece& piece : pieces) {
      rows_ += piece.rows;
      used_tokens_ += used_in(piece);
      length_ = std::max(length_, piece.request->least_length);
    }
    call_rows_ = is_packed_ || leader_.route == Route::kAlone ? rows_ : std::max(rows_, method_.rows.min);
  }

  void run() {
    if (!is_packed_ && pieces_.size() == 1 && rows_ == leader_.rows && call_rows_ == rows_ &&
        length_ == leader_.call_length) {
      leader_.outputs = worker_.call(method_, leader_.inputs.tensors(), leader_.sequence.get());
      return;
    }
    gather();
    Instance& instance = worker_.instance(method_, is_packed_);
    instance.run(worker_.block.tensors());
    worker_.tensors.clear();
    for (size_t i = 0; i < method_.outputs.size(); ++i)
      worker_.tensors.push_back(checked_output(instance, i));
    // A mask does not hide a NaN that the model makes of the zeros. The halves of this call are tried next.
    if (leader_.route == Route::kPadded && pieces_.size() > 1 && used_tokens_ < rows_ * length_ &&
        std::ranges::any_of(worker_.tensors, has_nan))
      throw Error("the padding may have reached an output");
    int64_t row = 0;
    int64_t token = 0;
    for (const Piece& piece : pieces_) {
      if (std::exception_ptr error = error_from([&] { scatter(piece, row, token); }))
        fail(*piece.request, std::move(error));
      row += piece.rows;
      token += used_in(piece);
    }
  }

  void count(RunnerStats& stats) const {
    const bool is_alone = leader_.route == Route::kAlone;
    const int64_t sequences = is_alone ? std::ssize(leader_.used) : call_rows_;
    const int64_t tokens = is_packed_ ? used_tokens_ : sequences * length_;
    const int64_t rows = is_alone ? static_cast<int64_t>(method_.rows_in(leader_.inputs.tensors())) : rows_;
    ++stats.batches;
    stats.packed_batches += is_packed_ ? 1 : 0;
    stats.rows += static_cast<uint64_t>(rows);
    stats.row_capacity += static_cast<uint64_t>(is_alone ? rows : std::max(call_rows_, room()));
    stats.tokens += static_cast<uint64_t>(tokens);
    stats.padding_tokens += static_cast<uint64_t>(tokens - used_tokens_);
  }

 private:
  static std::span<const int64_t> lengths_in(const Piece& piece) {
    const std::span<const int64_t> used = piece.request->used;
    if (used.empty() || piece.request->route == Route::kAlone) return used;
    return used.subspan(static_cast<size_t>(piece.first), static_cast<size_t>(piece.rows));
  }

  static int64_t used_in(const Piece& piece) {
    const std::span<const int64_t> lengths = lengths_in(piece);
    return std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
  }

  /// In rows. For a pack, those are sequences of its mean length.
  int64_t room() const {
    return is_packed_ ? std::min(leader_.most_rows, rows_ * leader_.most_tokens / used_tokens_)
                      : leader_.most_rows;
  }

  bool is_flat(const ferrule_port& port) const { return is_packed_ && port.length_axis >= 0; }
  bool is_resized(const ferrule_port& port) const {
    return leader_.route == Route::kPadded && port.length_axis >= 0;
  }
  bool is_left_out(size_t input) const {
    return is_packed_ && static_cast<int>(input) == method_.batching.mask;
  }

  void gather() {
    InputBlock& block = worker_.block;
    block.clear(method_.inputs.size() + 1);
    for (size_t i = 0; i < method_.inputs.size(); ++i) {
      const ferrule_port& port = method_.inputs[i];
      const ferrule_tensor& first = leader_.inputs[i];
      if (is_left_out(i)) continue;
      if (is_flat(port)) {
        block.own({nullptr, first.dtype, first.rank - 1, first.shape + 1, nullptr})[0] = used_tokens_;
      } else if (port.batch_axis >= 0) {
        int64_t* const shape = block.own(first);
        shape[port.batch_axis] = call_rows_;
        if (is_resized(port)) shape[1] = length_;
      } else {
        block.borrow(first);
      }
    }
    if (is_packed_) block.own({nullptr, FERRULE_INT64, 1, &rows_, nullptr});
    block.allocate();

    size_t place = 0;
    for (size_t i = 0; i < method_.inputs.size(); ++i) {
      if (is_left_out(i)) continue;
      if (is_flat(method_.inputs[i])) {
        gather_tokens(i, block.data(place));
      } else if (method_.inputs[i].batch_axis >= 0) {
        gather_rows(i, block[place]);
      }
      ++place;
    }
    if (!is_packed_) return;
    auto* lengths = reinterpret_cast<int64_t*>(block.data(place));
    for (const Piece& piece : pieces_) lengths = std::ranges::copy(lengths_in(piece), lengths).out;
  }

  void gather_rows(size_t input, const ferrule_tensor& to) const {
    const int axis = method_.inputs[input].batch_axis;
    int64_t row = 0;
    for (const Piece& piece : pieces_) {
      const ferrule_tensor& from = piece.request->inputs[input];
      if (is_resized(method_.inputs[input])) {
        copy_resized(from, piece.first, to, row, piece.rows);
      } else {
        copy_along(axis, from, piece.first, to, row, piece.rows);
      }
      row += piece.rows;
    }
    // Zeros might be a value that the model refuses, and a real row is not.
    for (; row < call_rows_; ++row) copy_along(axis, to, 0, to, row, 1);
  }

  void gather_tokens(size_t input, std::byte* to) const {
    for (const Piece& piece : pieces_) {
      const ferrule_tensor& from = piece.request->inputs[input];
      const auto step = static_cast<int64_t>(step_bytes(from, 1));
      int64_t row = piece.first;
      for (const int64_t length : lengths_in(piece))
        to = std::copy_n(bytes_of(from) + row++ * from.shape[1] * step, length * step, to);
    }
  }

  /// What a file says of its axes is not proof that they have those sizes.
  ferrule_tensor checked_output(Instance& instance, size_t index) const {
    const ferrule_port& port = method_.outputs[index];
    const ferrule_tensor output = instance.output(index);
    const bool fits =
        output.dtype == port.dtype && output.rank == port.rank - (is_flat(port) ? 1 : 0) &&
        (port.batch_axis < 0 || output.shape[port.batch_axis] == (is_flat(port) ? used_tokens_ : call_rows_));
    if (!fits)
      throw Error("output " + in_quotes(port.name) + " does not have the rows that the program claims",
                  FERRULE_INVALID_FILE);
    return output;
  }

  /// The first of a request's pieces to finish makes its outputs, and the others must agree with them.
  void make_outputs(Request& request) const {
    const std::lock_guard lock(request.result_mutex);
    Outputs made;
    made.reserve(request.outputs.empty() ? method_.outputs.size() : 0);
    for (size_t i = 0; i < method_.outputs.size(); ++i) {
      const ferrule_port& port = method_.outputs[i];
      const ferrule_tensor& result = worker_.tensors[i];
      int64_t extents[FERRULE_MAX_RANK];
      std::ranges::copy(shape_of(result), extents + (port.rank - result.rank));
      if (is_flat(port) || is_resized(port)) extents[1] = request.own_length;
      if (port.batch_axis >= 0) extents[port.batch_axis] = request.rows;
      const std::span<const int64_t> shape(extents, port.rank);
      if (request.outputs.empty()) {
        made.push_back(make_output(port, shape));
        if (port.batch_axis < 0) copy_dense(result, made.back().data.get());
      } else if (!std::ranges::equal(shape, request.outputs[i].shape)) {
        throw Error("the request was split, and its parts differ in the shape of output " +
                    in_quotes(port.name));
      }
    }
    if (request.outputs.empty()) request.outputs = std::move(made);
  }

  void scatter(const Piece& piece, int64_t first_row, int64_t first_token) const {
    Request& request = *piece.request;
    make_outputs(request);
    for (size_t i = 0; i < method_.outputs.size(); ++i) {
      const ferrule_port& port = method_.outputs[i];
      const ferrule_tensor& result = worker_.tensors[i];
      if (is_flat(port)) {
        const auto step = static_cast<int64_t>(step_bytes(result, 0));
        const std::byte* from = bytes_of(result) + first_token * step;
        std::byte* to = request.outputs[i].data.get() + piece.first * request.own_length * step;
        for (const int64_t length : lengths_in(piece)) {
          to = std::fill_n(std::copy_n(from, length * step, to), (request.own_length - length) * step,
                           std::byte{0});
          from += length * step;
        }
      } else if (is_resized(port)) {
        copy_resized(result, first_row, request.outputs[i].view(), piece.first, piece.rows);
      } else if (port.batch_axis >= 0) {
        copy_along(port.batch_axis, result, first_row, request.outputs[i].view(), piece.first, piece.rows);
      }
    }
  }

  Worker& worker_;
  std::span<const Piece> pieces_;
  Request& leader_;
  const Method& method_;
  const bool is_packed_;
  int64_t rows_ = 0;
  /// With those that fill a gap below the method's least.
  int64_t call_rows_ = 0;
  int64_t used_tokens_ = 0;
  int64_t length_ = 0;
};

/// Trying again would wait out a dead device once for each half.
bool is_fault_of_device(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& thrown) {
    return thrown.code() == FERRULE_BACKEND_FAULT || thrown.code() == FERRULE_IO_ERROR;
  } catch (...) {
    return false;
  }
}

}  // namespace

void run_batch(Worker& worker, std::span<const Piece> pieces, RunnerStats& stats) noexcept {
  Call call(worker, pieces);
  const std::exception_ptr error = error_from([&] { call.run(); });
  if (!error) return call.count(stats);
  if (pieces.size() == 1 || is_fault_of_device(error)) {
    for (const Piece& piece : pieces) fail(*piece.request, error);
    return;
  }
  run_batch(worker, pieces.first(pieces.size() / 2), stats);
  run_batch(worker, pieces.subspan(pieces.size() / 2), stats);
}

void fail(Request& request, std::exception_ptr error) noexcept {
  const std::lock_guard lock(request.result_mutex);
  if (!request.error) request.error = std::move(error);
}

}  // namespace ferrule::runners
