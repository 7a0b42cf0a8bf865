// Ferrule's compiler: turns models into a program. Every function throws ferrule::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/runtime.hpp"

namespace ferrule {

class CompileBackend;

namespace aten {
struct Program;
}  // namespace aten

/// One model, which becomes one method, or a file of several, which become one each.
struct Source {
  static Source file(std::filesystem::path path) { return {std::move(path), {}, {}}; }
  /// The bytes must live until the compile returns. Such a model cannot have external weights.
  static Source memory(std::span<const std::byte> bytes) { return {{}, bytes, {}}; }

  std::filesystem::path path;
  std::span<const std::byte> bytes;
  /// By default the file's stem, or "forward" for bytes. A default that repeats gets a number.
  /// A .pte file's methods keep their own names; if it has several, this and a dot go before each.
  std::string method;
  /// Takes only this one of a file's methods or models.
  std::string entry = {};
  /// The .ptd files that hold a .pte file's weights. By default, those in its folder.
  std::vector<std::filesystem::path> weights = {};
  /// A graph in memory, in place of a file or bytes, as a ProgramBuilder gives.
  std::shared_ptr<const aten::Program> graph = nullptr;
};

/// A fixed size, or the name of a dimension.
using Extent = std::variant<int64_t, std::string>;

/// Both ends are included.
struct Bounds {
  int64_t min = 0;
  int64_t max = 0;
};

/// Row-major values. They are converted to the input's type, and one value fills a whole input of known
/// shape.
struct ConstantInput {
  ferrule_dtype dtype = FERRULE_FLOAT32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

/// With several sources, an entry applies to each model that has its name. A name that none has is an error.
struct CompileOptions {
  std::map<std::string, std::vector<Extent>> shapes;  ///< by input
  std::map<std::string, Bounds> dims;                 ///< by dimension
  std::map<std::string, ConstantInput> constants;     ///< inputs that become constants
  std::vector<std::string> outputs;  ///< values to keep, inner ones too; empty keeps the model's
  /// Pairs of an output and the input that it feeds. Both leave the signature and stay in the instance.
  std::vector<std::pair<std::string, std::string>> state;
  /// An input and its time axis. The method then takes only new samples, and keeps each layer's history.
  std::map<std::string, int64_t> stream;
  uint32_t sample_rate = 0;           ///< in hertz, kept in the program for its users; 0 means none
  std::vector<std::string> backends;  ///< in order of preference; the CPU takes what is left
  /// Pairs of a pattern, for source nodes' names or operators, and their backend. The last that matches
  /// decides.
  std::vector<std::pair<std::string, std::string>> place;
  bool fallback = false;           ///< also stores the CPU's form, for when a backend cannot start
  std::string precision = "fp32";  ///< or "fp16", "bf16" or "int8"
  /// The input [batch, length] that marks padding with zeros. By default, the one with "mask" in its name.
  std::string mask;
  bool pack = true;  ///< false leaves out the packed form, which only PackRunner uses
  /// "mean" or "cls": an encoder then gives one vector for each sequence, as "sentence_embedding".
  std::string pool;
  bool normalize = false;  ///< scales that vector to length 1
  /// Backends that `backends` may name, beside the built-in ones.
  std::vector<std::shared_ptr<const CompileBackend>> extra_backends;
  bool optimize = true;  ///< false leaves out every optional rewrite, to help find a fault
  /// Runs only so many of rewrite_names(), to find the one at fault.
  std::optional<size_t> rewrite_limit;
  std::function<void(const std::string&)> on_warning;
  /// Called often, with a short phrase for the stage and how much of it is done, from 0 to 1.
  std::function<void(std::string_view stage, double done)> on_progress;
  /// Asked often. Once it is true, the compile fails with FERRULE_CANCELLED.
  std::function<bool()> should_stop;
  /// They also hold for the program that compile() returns, unless it is given `load_options`.
  ferrule_limits limits = {};
};

/// The optional rewrites, in the order in which they run.
FERRULE_CXX_API std::vector<std::string> rewrite_names();

/// Without `load_options` it knows the built-in backends, and starts none until an instance is made.
FERRULE_CXX_API Program compile(std::span<const Source> sources, const CompileOptions& options = {},
                                const ferrule_load_options* load_options = nullptr);

inline Program compile(const std::filesystem::path& model, const CompileOptions& options = {}) {
  const Source source = Source::file(model);
  return compile({&source, 1}, options);
}

/// Never holds the whole program in memory. On failure a file that was at `output` stays whole.
FERRULE_CXX_API void compile_to_file(std::span<const Source> sources, const std::filesystem::path& output,
                                     const CompileOptions& options = {});

/// On failure a file that was at `output` stays whole.
FERRULE_CXX_API void save(const Program& program, const std::filesystem::path& output);

/// Whether bytes begin as a .fer file does, so that they should be loaded and not compiled.
FERRULE_CXX_API bool is_program(std::span<const std::byte> bytes);

}  // namespace ferrule
