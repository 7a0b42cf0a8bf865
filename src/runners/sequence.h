#pragma once

#include <mutex>

#include "ferrule/runners.hpp"

namespace ferrule {
namespace runners {

struct Request;

/// A number that no other call in this process gives, and that is not 0.
uint64_t unique_number();

}  // namespace runners

class Sequence {
 public:
  Sequence(uint64_t runner_number, size_t method_position) : runner(runner_number), model(method_position) {}

  const uint64_t runner;
  const size_t model;

  /// Empty stands for a reset state.
  std::vector<std::byte> saved;
  /// Names `saved`, so that a worker which still holds that state need not restore it.
  uint64_t version = 0;

  /// Without a queue: held while a request runs.
  std::mutex turn;
  /// With a queue, and under its lock: the latest request, until it is settled.
  runners::Request* latest = nullptr;
};

}  // namespace ferrule
