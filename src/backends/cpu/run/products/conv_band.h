// Runs a planned convolution on a few rows of one image, for steps that keep only bands of their inner
// results.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/run/products/conv.h"

namespace ferrule::cpu {

inline constexpr size_t kRowAxis = 2;

/// How many rows of its input so many of its output read, at most.
inline int64_t rows_read(const fb::Window& window, int64_t rows) {
  return saturating_add(saturating_mul(rows - 1, window.stride()),
                        saturating_mul(int64_t{window.size()} - 1, window.dilation()) + 1);
}

/// One dense image with channels last.
Operand dense_image(int64_t height, int64_t width, int64_t channels);
/// The first image of `images`, with D counted as more of the batch.
Operand first_image(const Operand& images);

class BandedConv {
 public:
  /// `step` is for one image on one thread. Its window along D is one tap.
  [[nodiscard]] bool prepare(const StepSetup& step, const ConvForm& form, Status& status);

  const ConvAxis& rows() const { return plan_.geometry.axes[kRowAxis]; }
  /// The rows of x that `outputs` read.
  Range inputs_of(Range outputs) const;
  /// x begins at row `held.begin`, and y, before and after at `outputs.begin`.
  void run(void* (&operands)[kResult + 1], Range held, Range outputs) const;

 private:
  ConvPlan plan_;
  Execute execute_;
};

/// Calls `body(batch, depth, rows)` for each image that has some of a task's share of all the rows.
template <class Body>
void for_each_image(Range share, int64_t depths, int64_t height, const Body& body) {
  for (int64_t image = share.begin / height; image * height < share.end; ++image) {
    body(image / depths, image % depths,
         Range{std::max<int64_t>(share.begin - image * height, 0),
               std::min(share.end - image * height, height)});
  }
}

}  // namespace ferrule::cpu
