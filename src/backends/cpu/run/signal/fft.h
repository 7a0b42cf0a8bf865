// The forward discrete Fourier transform of any length, in O(n log n), on memory that the caller provides.
#pragma once

#include <cstdint>

namespace ferrule::cpu {

/// std::complex would check each product for infinities, in a library call.
struct Complex {
  double re;
  double im;
};

class Fft {
 public:
  /// How many Complex the tables, and one transform's work, need for any length up to this.
  static int64_t table_count(int64_t length);
  static int64_t work_count(int64_t length);

  /// `length` is at least 1. Fills `tables`, which must outlive it, and overwrites `work`.
  Fft(int64_t length, Complex* tables, Complex* work);

  /// Transforms the first `length` elements of `work`, and returns where in `work` the result is.
  const Complex* transform(Complex* work) const;

 private:
  /// The transform of `period_` elements. Returns whichever of the two holds it.
  Complex* run_stages(Complex* data, Complex* spare) const;

  int64_t length_;
  /// The length itself if its prime factors are small, and else a power of two.
  int64_t period_;
  /// exp(-2 pi i k / period).
  Complex* roots_;
  /// In the second case: exp(-pi i k^2 / length), and the spectrum of its conjugate.
  Complex* chirp_ = nullptr;
  Complex* filter_ = nullptr;
};

}  // namespace ferrule::cpu
