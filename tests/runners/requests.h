// Models, requests and checks that the runners' tests share. The oracle is a bare Instance on one request.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "ferrule/runners.hpp"
#include "runners/onnx_model.h"

namespace ferrule::test {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Futures = std::vector<std::future<Outputs>>;

struct Array {
  std::string name;
  ferrule_dtype dtype;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

/// A request's inputs, which it owns.
struct Feeds {
  Feeds(std::initializer_list<Array> given) : arrays(given) {}
  std::vector<Input> inputs() const;

  std::vector<Array> arrays;
};

template <class T>
Array array_of(std::string name, std::vector<int64_t> shape, const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {std::move(name), detail::kDtypeOf<T>, std::move(shape), {bytes.begin(), bytes.end()}};
}

Array noise(std::string name, std::vector<int64_t> shape, unsigned seed = 0);

inline constexpr int64_t kWords = 50;
inline constexpr int64_t kWidth = 16;

/// "ids" below kWords.
Array words(std::vector<int64_t> shape, unsigned seed = 0);
/// "ids" and "mask", from rows such as "1100".
Feeds sentences(const std::vector<std::string>& masks, unsigned seed = 0);

/// "ids" [batch] to "y" [batch, kWidth]. It fails at run time on an id past kWords.
OnnxModel lookup_model(Extent batch = "batch", std::string method = "forward");
/// "x" [1] to "y", the sum so far if compiled with kSumIsState. It fails at run time on an x past kWords.
OnnxModel sum_model();
inline const CompileOptions kSumIsState{.state = {{"next", "sum"}}};
/// "ids" and "mask" to "tokens" [batch, length, kWidth] and "pooled" [batch, kWidth]. Each token is mixed
/// with the sum of its sequence, which takes in the padding if `reads_padding`.
OnnxModel encoder_model(bool reads_padding = false, ferrule_dtype mask_dtype = FERRULE_INT64);

std::vector<float> floats_of(const Output& output);
Outputs run_alone(const Program& program, const Feeds& feeds, size_t method = 0);
/// In names, types, shapes and values.
::testing::AssertionResult agree(const Outputs& got, const Outputs& expected);

struct Failure {
  ferrule_code code = FERRULE_OK;
  std::string message;
};
Failure failure_of(const std::function<void()>& body);
Failure failure_of(std::future<Outputs>& future);

/// Keeps one of a runner's threads in a callback, so that a test decides what waits in the queue.
class Stall {
 public:
  Stall(Runner& runner, const Feeds& feeds, const RequestOptions& options = {});
  ~Stall() { end(); }
  void end();

 private:
  std::promise<void> ended_;
  bool has_ended_ = false;
};

/// Submits them all while the runner's only thread is held, and gives the counts that they alone added.
RunnerStats submit_together(Runner& runner, const std::vector<Feeds>& requests, Futures& futures);
/// Likewise, and expects each to get what it gets alone from `oracle`.
RunnerStats expect_answers_as_alone(Runner& runner, const std::vector<Feeds>& requests,
                                    const Program& oracle);

}  // namespace ferrule::test
