// Stockham's self-sorting stages, one for each factor of the length. A length with a large prime factor
// becomes a convolution, by Bluestein's identity nk = (n^2 + k^2 - (k - n)^2) / 2.
#include "backends/cpu/run/signal/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/limits.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kLargestRadix = 31;

Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
Complex operator*(Complex a, double b) { return {a.re * b, a.im * b}; }
Complex operator*(Complex a, Complex b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
Complex conjugate(Complex a) { return {a.re, -a.im}; }
Complex times_i(Complex a) { return {-a.im, a.re}; }

Complex root_of_unity(int64_t k, int64_t period) {
  const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(period);
  return {std::cos(angle), std::sin(angle)};
}

/// The tables are made anew in every call, so most roots are a product of two that took a sine.
void fill_roots(Complex* roots, int64_t period) {
  constexpr int64_t kBlock = 32;
  for (int64_t k = 0; k < period; ++k) {
    const int64_t rest = k % kBlock;
    roots[k] = k < kBlock || rest == 0 ? root_of_unity(k, period) : roots[k - rest] * roots[rest];
  }
}

/// 0 if every factor is too large. Odd ones go first: a real signal's highest frequency then meets no root
/// but 1, and comes out exactly real.
int64_t next_radix(int64_t length) {
  const int64_t odd = length >> std::countr_zero(static_cast<uint64_t>(length));
  for (int64_t radix = 3; odd > 1 && radix <= kLargestRadix; radix += 2) {
    if (odd % radix == 0) return radix;
  }
  if (odd > 1) return 0;
  return length % 4 == 0 ? 4 : 2;
}

bool has_small_factors(int64_t length) {
  while (length > 1 && next_radix(length) != 0) length /= next_radix(length);
  return length == 1;
}

int64_t convolution_period(int64_t length) {
  return static_cast<int64_t>(std::bit_ceil(2 * static_cast<uint64_t>(std::min(length, kMaxElements))));
}

/// The short transforms of one stage that share their roots. Each reads elements `gap` apart, and writes
/// them `count` apart, with the k-th turned by roots[k * turn].
struct Butterflies {
  const Complex* from;
  Complex* to;
  int64_t count;
  int64_t gap;
  const Complex* roots;
  int64_t turn;

  void of_two() const {
    for (int64_t i = 0; i < count; ++i) {
      to[i] = from[i] + from[i + gap];
      to[i + count] = (from[i] - from[i + gap]) * roots[turn];
    }
  }

  void of_four() const {
    for (int64_t i = 0; i < count; ++i) {
      const Complex even_sum = from[i] + from[i + 2 * gap];
      const Complex even_difference = from[i] - from[i + 2 * gap];
      const Complex odd_sum = from[i + gap] + from[i + 3 * gap];
      const Complex odd_difference = times_i(from[i + gap] - from[i + 3 * gap]);
      to[i] = even_sum + odd_sum;
      to[i + count] = (even_difference - odd_difference) * roots[turn];
      to[i + 2 * count] = (even_sum - odd_sum) * roots[2 * turn];
      to[i + 3 * count] = (even_difference + odd_difference) * roots[3 * turn];
    }
  }

  /// Elements j and radix - j meet conjugate roots, and so do outputs k and radix - k.
  [[gnu::always_inline]] void of_odd(int64_t radix) const {
    Complex sums[kLargestRadix / 2 + 1];
    Complex differences[kLargestRadix / 2 + 1];
    for (int64_t i = 0; i < count; ++i) {
      Complex total = from[i];
      for (int64_t j = 1; j <= radix / 2; ++j) {
        sums[j] = from[i + j * gap] + from[i + (radix - j) * gap];
        differences[j] = from[i + j * gap] - from[i + (radix - j) * gap];
        total = total + sums[j];
      }
      to[i] = total;
      for (int64_t k = 1; k <= radix / 2; ++k) {
        Complex cosines = from[i];
        Complex sines{0, 0};
        for (int64_t j = 1, power = k; j <= radix / 2; ++j, power += power + k < radix ? k : k - radix) {
          cosines = cosines + sums[j] * roots[power * gap].re;
          sines = sines + differences[j] * roots[power * gap].im;
        }
        to[i + k * count] = (cosines + times_i(sines)) * roots[k * turn];
        to[i + (radix - k) * count] = (cosines - times_i(sines)) * roots[(radix - k) * turn];
      }
    }
  }

  /// The common odd radices are spelled out so that their loops unroll.
  void run(int64_t radix) const {
    if (radix == 4) return of_four();
    if (radix == 2) return of_two();
    if (radix == 3) return of_odd(3);
    if (radix == 5) return of_odd(5);
    of_odd(radix);
  }
};

}  // namespace

int64_t Fft::table_count(int64_t length) { return 5 * convolution_period(length) / 2; }

int64_t Fft::work_count(int64_t length) { return 2 * convolution_period(length); }

Fft::Fft(int64_t length, Complex* tables, Complex* work)
    : length_(length),
      period_(has_small_factors(length) ? length : convolution_period(length)),
      roots_(tables) {
  fill_roots(roots_, period_);
  if (period_ == length_) return;

  filter_ = roots_ + period_;
  chirp_ = filter_ + period_;
  std::fill_n(work, period_, Complex{0, 0});
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    chirp_[k] = root_of_unity(square, 2 * length);
    work[k] = work[(period_ - k) % period_] = conjugate(chirp_[k]) * (1 / static_cast<double>(period_));
  }
  std::copy_n(run_stages(work, work + period_), period_, filter_);
}

Complex* Fft::run_stages(Complex* data, Complex* spare) const {
  for (int64_t done = 1, left = period_; left > 1; std::swap(data, spare)) {
    const int64_t radix = next_radix(left);
    left /= radix;
    for (int64_t i = 0; i < left; ++i)
      Butterflies{data + i * done, spare + i * radix * done, done, left * done, roots_, i * done}.run(radix);
    done *= radix;
  }
  return data;
}

const Complex* Fft::transform(Complex* work) const {
  if (chirp_ == nullptr) return run_stages(work, work + period_);
  for (int64_t k = 0; k < length_; ++k) work[k] = work[k] * chirp_[k];
  std::fill(work + length_, work + period_, Complex{0, 0});
  const Complex* spectrum = run_stages(work, work + period_);
  // The way back is the same transform, between two conjugations.
  for (int64_t k = 0; k < period_; ++k) work[k] = conjugate(spectrum[k] * filter_[k]);
  const Complex* convolved = run_stages(work, work + period_);
  for (int64_t k = 0; k < length_; ++k) work[k] = conjugate(convolved[k]) * chirp_[k];
  return work;
}

}  // namespace ferrule::cpu
