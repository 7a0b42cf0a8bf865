// What the command line asks for.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "ferrule/compiler.hpp"
#include "tools/array.h"

namespace ferrule::cli {

/// Ends the command with status 2, where any other error gives 1.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Verb { kCompile, kRun, kInspect, kCheck, kBench, kExport, kWorker, kServe, kDevices };

/// As they were typed.
struct CompileFlags {
  std::vector<std::string> shapes, dims, constants, outputs, state, stream, backends, place, weights;
  std::optional<std::string> description, precision, mask, pool;
  /// 0 if it was not given.
  int64_t sample_rate = 0;
  bool fallback = false;
  bool no_optimize = false;
  bool no_pack = false;
  bool normalize = false;
};

/// Those of `bench` that drive a runner.
struct RunnerFlags {
  /// Any one of them asks for a runner.
  bool is_wanted = false;
  /// Empty or 0 leaves one to the verb.
  std::string name;
  int64_t clients = 0;
  int64_t workers = 1;
  int64_t rows = 0;
  int64_t max_batch = 0;
  /// One of these two at most.
  double timeout = 0;
  int64_t timeout_us = 0;
  std::optional<std::string> mask, dynamic_input;
};

struct Request {
  Verb verb = Verb::kRun;
  std::vector<std::string> files;
  CompileFlags compile;
  /// For `compile`, the methods' names. For the other verbs, at most one name or index.
  std::vector<std::string> methods;
  std::vector<std::string> inputs;
  std::string output;
  std::string audio;
  int64_t context = 0;
  /// 0 leaves these to the verb.
  int64_t block = 0;
  int64_t calls = 0;
  int64_t threads = 1;
  int64_t seed = 0;
  /// For delegates. Empty or 0 leaves one to the runtime.
  std::string remote, token, device;
  double timeout = 0;
  /// Negative leaves it to the program's precision.
  double tolerance = -1;
  double seconds = 1;
  std::vector<std::string> against;
  std::string reference;
  std::string trace;
  /// The file that `check` writes, and the one that `run` verifies.
  std::string record, expect;
  /// Each as NAME=VALUE, or several with commas.
  std::vector<std::string> limits;
  bool json = false;
  bool dot = false;
  bool kernels = false;
  bool worker_kernels = false;
  bool profile = false;
  bool check = false;
  RunnerFlags runner;
  bool drop_padding = false;
  /// The flags of `worker` or `serve` as they were typed, by name.
  std::map<std::string, std::string> server;
};

/// Nothing if the arguments asked for help or the version, which is then printed.
std::optional<Request> parse_arguments(int count, const char* const* arguments);

/// The options of the description, if there is one, with those of the other flags in their place.
CompileOptions parse_compile_flags(const CompileFlags& flags);

/// Which of the options that a program does not record were given as flags, by their keywords in Python.
std::vector<std::string> typed_keywords(const CompileFlags& flags);

/// Reads the files of `--input`. An array that was given no name has an empty one.
std::vector<tools::NamedArray> read_inputs(const std::vector<std::string>& flags);

/// The whole of `text`, or nothing.
std::optional<int64_t> parse_integer(std::string_view text);

}  // namespace ferrule::cli
