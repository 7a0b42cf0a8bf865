// A signal's last axis holds each sample's real part, and its imaginary part if it has one.
#pragma once

#include <vector>

#include "import/common/shapes.h"

namespace ferrule::importing {

/// Cuts an axis down to `length`, or fills it up with zeros.
Value with_length(Value x, int axis, const Size& length);

/// The Fourier transform along the axis before the last. `onesided` drops the upper half.
Value spectrum_of(Value rows, bool onesided);
/// Its inverse, of `length` samples, which are real if the spectrum is `onesided`.
Value signal_of(Value spectrum, const Size& length, bool onesided);

/// From [batch, samples, parts] to [batch, frames, length, parts].
Value frames_of(Value signal, const Size& length, const Size& hop);

/// The float64 sum of weights[k] * cos(k * phase), where the phase turns once over the window.
Value cosine_window(ir::Builder& builder, const Size& size, bool is_periodic,
                    const std::vector<double>& weights);

}  // namespace ferrule::importing
