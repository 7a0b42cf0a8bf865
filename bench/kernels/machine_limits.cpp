// Prints one core's peak in FLOP/s, and the bytes a second at which it reads the same BYTES again and again.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "base/status.h"
#include "kernels/peak.h"

namespace {

template <class Measure>
double median_of(const Measure& measure) {
  constexpr size_t kRounds = 51;
  std::vector<double> rates(kRounds);
  std::ranges::generate(rates, measure);
  std::ranges::sort(rates);
  return rates[kRounds / 2];
}

}  // namespace

int main(int argc, char** argv) {
  using namespace ferrule::cpu;
  const long long bytes = argc == 2 ? std::strtoll(argv[1], nullptr, 10) : 0;
  if (bytes <= 0) {
    std::fputs("usage: machine_limits BYTES\n", stderr);
    return 2;
  }
  Isa isa{};
  Core core;
  if (ferrule::Status status; !choose_isa(std::getenv("FERRULE_ISA"), isa, core, status)) {
    std::fputs("FERRULE_ISA names no instruction set of this CPU\n", stderr);
    return 1;
  }
  const std::vector<float> data(static_cast<size_t>(bytes) / sizeof(float) + bench::kLeastFloatsRead, 1.0F);
  std::printf("%g %g\n", median_of([&] { return bench::measure_peak(isa); }),
              median_of([&] { return bench::measure_bandwidth(isa, data); }));
  return 0;
}
