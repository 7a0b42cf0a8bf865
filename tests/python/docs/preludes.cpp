// What the manual's blocks of C++ take for granted. test_native.py writes each as a .inc file, and names the
// function to run. Each prints the numbers that its block came to.
#include <array>
#include <ferrule/block_adapter.hpp>
#include <ferrule/compiler.hpp>
#include <ferrule/program_builder.hpp>
#include <ferrule/runners.hpp>
#include <iostream>
#include <map>

namespace {

void print(std::span<const float> numbers) {
  for (const float number : numbers) std::cout << number << '\n';
}

void print(const ferrule::Outputs& outputs) { print(ferrule::elements<float>(outputs.at(0).view())); }

void compiling() {
  const float x = 5;
#include "c-and-cpp-3.inc"
  print(y);
}

void building() {
#include "builder-1.inc"
  const float rows[] = {1, 2, 3, 4, 5, 6};
  const int64_t shape[] = {2, 3};
  ferrule::Instance instance(program);
  instance.run(std::array{ferrule::view(rows, shape)});
  print(ferrule::elements<float>(instance.output(0)));
}

void adapting() {
  struct {
    void set_latency(size_t samples) { std::cout << samples << '\n'; }
  } host;
  float sound[] = {1, 2, 3, 4};
  float* const channels[] = {sound};
  const size_t samples = std::size(sound);
  ferrule_status status;
#include "real-time-1.inc"
  print(sound);
}

void requests() {
#include "runners-1.inc"
  print(outputs);
  print(later.get());
}

void sequence() {
  const float numbers[] = {1, 2, 3};
  const int64_t shape[] = {1};
  std::vector<std::vector<ferrule::Input>> blocks;
  for (const float& number : numbers) blocks.push_back({{"x", ferrule::view(&number, shape)}});
  const auto on_done = [](const ferrule::Outputs& outputs, const std::exception_ptr&) { print(outputs); };
  ferrule::ModelRunner runner(ferrule::Program::load("sum.fer"));
#include "runners-2.inc"
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string, void (*)()> functions = {{"compiling", compiling},
                                                       {"builder", building},
                                                       {"adapter", adapting},
                                                       {"requests", requests},
                                                       {"sequence", sequence}};
  functions.at(argv[1])();
}
