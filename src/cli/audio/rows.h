#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compile/atomic_file.h"
#include "ferrule/runtime.hpp"
#include "tools/array.h"

namespace ferrule::cli {

/// Saves a model's outputs as rows: one for each block, or for each position of a streamed output. A .csv is
/// written as they come, and a .npz or a .npy at the end.
class RowWriter {
 public:
  static bool can_write(const std::string& path);

  RowWriter(std::string path, const Program& program, size_t method, int rate, int64_t block);

  /// Takes the outputs of the instance's last call. Rows that begin past the first `length` samples are left
  /// out.
  void add(ferrule_instance* instance, int64_t length);
  void commit();

  /// How many samples must follow the signal for its last rows to come.
  int64_t latency() const { return latency_; }

 private:
  struct Output {
    ferrule_port port;
    /// It has `rows` rows for each `samples` samples.
    int64_t rows = 1;
    int64_t samples = 1;
    int64_t rows_taken = 0;
    /// The rows that are not yet written, along the first axis.
    tools::Array held;
  };

  static void hold(Output& output, const ferrule_tensor& value, int64_t length);
  void write_header();
  void write_complete_rows();
  void write_text();

  std::string path_;
  int rate_;
  int64_t latency_ = 0;
  std::vector<Output> outputs_;
  std::optional<AtomicFile> csv_;
  std::string text_;
  bool has_header_ = false;
  int64_t rows_written_ = 0;
};

}  // namespace ferrule::cli
