#include "cli/verbs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <limits>

#include "base/dtype.h"
#include "base/user_limits.h"
#include "cli/array_files.h"
#include "cli/audio/play.h"
#include "cli/bench_runner.h"
#include "cli/delegates.h"
#include "cli/expect.h"
#include "ferrule/backends.h"
#include "ferrule/export.hpp"
#include "serve/model_files.h"
#include "tools/benchmark.h"
#include "tools/devices.h"
#include "tools/needed_kernels.h"
#include "tools/option_fit.h"
#include "tools/progress.h"
#include "tools/samples.h"
#include "tools/summary.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

constexpr size_t kShownElements = 4;

CompileOptions compile_options(const Request& request) {
  CompileOptions options = parse_compile_flags(request.compile);
  options.on_warning = [](const std::string& warning) { std::cerr << "warning: " << warning << '\n'; };
  return options;
}

Source source_at(const std::string& path, const Request& request) {
  Source source = Source::file(path);
  source.weights.assign(request.compile.weights.begin(), request.compile.weights.end());
  return source;
}

void refuse_to_replace_a_model(const Request& request, const std::string& output) {
  for (const std::string& file : request.files) {
    if (std::error_code ignored; std::filesystem::equivalent(file, output, ignored)) {
      throw UsageError(tools::printable(output) + " is the model itself, and would be replaced");
    }
  }
  if (std::error_code ignored;
      std::filesystem::equivalent(request.compile.description.value_or(""), output, ignored)) {
    throw UsageError(tools::printable(output) + " is the description itself, and would be replaced");
  }
}

/// Through the environment they also reach the interpreter and the workers that this process starts.
void apply_limits(const std::vector<std::string>& flags) {
  if (flags.empty()) return;
  std::string text = tools::joined(flags, ",");
  ferrule_limits parsed{};
  if (Status status; !parse_limits(text, parsed, status)) throw UsageError(std::string(status.message()));
  const char* inherited = std::getenv("FERRULE_LIMITS");
  if (inherited != nullptr && *inherited != '\0') text = inherited + (',' + text);
  setenv("FERRULE_LIMITS", text.c_str(), 1);
}

/// A damaged .fer file is told by its name, so that the error speaks of a program and not of a model.
bool is_program_file(const std::string& path) {
  if (path.ends_with(".fer")) return true;
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  std::array<char, 64> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return is_program(std::as_bytes(std::span(start)));
}

bool is_package(const std::string& path) {
  return path.ends_with(".mlpackage") || path.ends_with(".mlpackage/");
}
bool is_export(const std::string& path) { return path.ends_with(".pte") || is_package(path); }

struct Subject {
  Program program;
  /// With a program that is already compiled, `--shape` shapes the noise.
  std::map<std::string, tools::Shape> noise_shapes;
  /// As given, which also holds for a program that is already compiled; 0 leaves it to the program.
  uint32_t sample_rate = 0;
  std::map<std::string, ConstantInput> constants;
};

Program load_program(const std::string& path, ferrule_weight_check weight_check, bool needs_backends) {
  ferrule_load_options load{
      .struct_size = sizeof(load), .weight_check = weight_check, .defer_backends = needs_backends ? 0 : 1};
  load.backends = ferrule_builtin_backends(&load.backend_count);
  return Program::load(path, &load);
}

Subject open_subject(const Request& request) {
  const std::string& path = request.files.front();
  CompileOptions options = compile_options(request);
  if (!is_program_file(path)) {
    if (request.runner.mask) options.mask = *request.runner.mask;
    const tools::ProgressLine progress(options);
    const Source source = source_at(path, request);
    return {compile({&source, 1}, options), {}, options.sample_rate, std::move(options.constants)};
  }

  const Program program = request.verb == Verb::kServe
                              ? serve::load_private_copy(path)
                              : load_program(path, FERRULE_CHECK_ALL_WEIGHTS, request.verb != Verb::kInspect);
  const size_t method = chosen_method(request, program).value_or(0);
  tools::OptionFit fit = tools::fit_options(options, program, method);
  if (request.verb == Verb::kInspect && !fit.noise_shapes.empty() && fit.unmet.empty())
    fit.unmet.emplace_back("shapes");
  // A flag asks for a change, where a description may only be saying how the program was made.
  if (fit.unmet.empty()) fit.unmet = typed_keywords(request.compile);
  const std::string compiled = tools::printable(path) + " is already compiled, so ";
  if (!fit.unmet.empty()) {
    throw UsageError(compiled + "these options cannot apply: " + tools::joined(fit.unmet, ", ") +
                     "\n  give its source model");
  }
  if (!fit.unverifiable.empty())
    options.on_warning(compiled + "it keeps its own settings for: " + tools::joined(fit.unverifiable, ", "));
  const uint32_t own_rate = ferrule_program_sample_rate(program.get(), method);
  if (own_rate != 0 && options.sample_rate != 0 && own_rate != options.sample_rate) {
    options.on_warning(fmt::format("{} was compiled for {} Hz, and is taken to be for {} Hz",
                                   tools::printable(path), own_rate, options.sample_rate));
  }
  return {program, std::move(fit.noise_shapes), options.sample_rate, std::move(options.constants)};
}

/// A subject with its delegates' places and its inputs.
struct Trial {
  explicit Trial(const Request& request)
      : given(read_inputs(request.inputs)),
        subject(open_subject(request)),
        delegates(request, subject.program, chosen_method(request, subject.program).value_or(0)),
        samples(subject.program, {delegates.options(), std::move(given), subject.noise_shapes,
                                  static_cast<uint64_t>(request.seed)}) {
    // Such requests have other sizes than the samples.
    if (request.inputs.empty() && (request.runner.name == "pack" || request.runner.rows > 0)) return;
    if (!samples.note().empty()) std::cerr << "note: " << samples.note() << '\n';
  }

  /// Read first, since a compile takes longer to fail.
  std::vector<tools::NamedArray> given;
  Subject subject;
  Delegates delegates;
  tools::Samples samples;
};

/// Its first elements, and its range if there are more.
std::string preview(const tools::Array& array) {
  std::vector<std::string> first;
  double min = std::numeric_limits<double>::infinity();
  double max = -min;
  size_t nans = 0;
  visit_dtype(static_cast<DType>(array.dtype), [&]<class T>(T stored) {
    using Shown = std::conditional_t<std::is_arithmetic_v<T>, T,
                                     std::conditional_t<std::is_same_v<T, Bool>, bool, float>>;
    for (size_t i = 0; i < array.count(); ++i) {
      std::memcpy(&stored, &array.bytes[i * sizeof(T)], sizeof(T));
      const auto value = static_cast<Shown>(stored);
      if (i < kShownElements) first.push_back(fmt::format("{}", value));
      min = std::fmin(min, static_cast<double>(value));
      max = std::fmax(max, static_cast<double>(value));
      nans += std::isnan(static_cast<double>(value)) ? 1 : 0;
    }
  });
  std::string text = tools::joined(first, ", ");
  if (array.count() <= kShownElements) return text;
  text += nans < array.count() ? fmt::format(", ... (from {:.4g} to {:.4g})", min, max) : ", ...";
  return nans > 0 ? text + fmt::format(" ({} NaN)", nans) : text;
}

void compile_verb(const Request& request) {
  if (!request.methods.empty() && request.methods.size() != request.files.size()) {
    throw UsageError("give --method once for each model, or not at all");
  }
  std::vector<Source> sources;
  for (size_t i = 0; i < request.files.size(); ++i) {
    sources.push_back(source_at(request.files[i], request));
    if (!request.methods.empty()) sources.back().method = request.methods[i];
  }
  CompileOptions options = compile_options(request);
  {
    const tools::ProgressLine progress(options);
    compile_to_file(sources, request.output, options);
  }
  std::error_code ignored;
  if ((options.backends.empty() && options.place.empty()) ||
      !std::filesystem::is_regular_file(request.output, ignored))
    return;
  const Program program = load_program(request.output, FERRULE_CHECK_NO_WEIGHTS, /*needs_backends=*/false);
  std::cout << tools::table_text(backend_facts(tools::summarise_backends(program)), "<<");
}

void export_verb(const Request& request) {
  if (is_program_file(request.files.front()))
    throw UsageError("a compiled program cannot be exported: give the model that it was compiled from");
  if (!is_export(request.output)) throw UsageError("-o must end in .pte or .mlpackage");
  CompileOptions options = compile_options(request);
  const auto is_partitioned = [](const std::string& name) { return name == "vulkan" || name == "coreml"; };
  if (request.output.ends_with(".pte") && std::ranges::any_of(options.backends, is_partitioned))
    hand_over(request, /*must_export=*/true);
  Source source = source_at(request.files.front(), request);
  if (!request.methods.empty()) source.entry = request.methods.front();
  ExportReport report;
  {
    const tools::ProgressLine progress(options);
    report = export_model(source, request.output, options);
  }
  std::cout << to_string(report, request.output) << std::flush;
  if (request.check) hand_over(request);
}

void expect_verb(Request request) {
  const Record record = Record::read(request.expect);
  if (request.methods.empty() && is_program_file(request.files.front())) request.methods = {record.method()};
  const Program program = open_program(request);
  const Delegates delegates(request, program, chosen_method(request, program).value_or(0));
  Instance instance(program, delegates.options());
  warn_of_fallback(instance.fallback_reason());
  const Verdict verdict = record.replay(instance, request.tolerance);
  std::cout << verdict.text << std::flush;
  if (!verdict.has_passed) throw Error("the program does not agree with the record");
}

void run_verb(const Request& request) {
  if (!request.expect.empty()) return expect_verb(request);
  if (wants_audio(request)) {
    const Subject subject = open_subject(request);
    const Delegates delegates(request, subject.program, chosen_method(request, subject.program).value_or(0));
    return play_audio(request, subject.program, delegates.options(),
                      {.constants = subject.constants, .sample_rate = subject.sample_rate});
  }
  const Trial trial(request);
  const tools::Samples& samples = trial.samples;
  Instance instance = samples.instance(static_cast<size_t>(request.threads));
  warn_of_fallback(instance.fallback_reason());
  std::vector<tools::Array> inputs;
  for (int64_t call = 0; call < std::max<int64_t>(request.calls, 1); ++call) {
    inputs = samples.inputs(static_cast<uint64_t>(call));
    instance.run(views_of(inputs));
  }
  std::vector<tools::NamedArray> outputs;
  std::vector<std::vector<std::string>> rows;
  for (const ferrule_port& port : samples.program().ports(FERRULE_OUTPUT, samples.method())) {
    outputs.push_back({port.name, tools::Array::copy_of(instance.output(outputs.size()))});
    const tools::Array& array = outputs.back().array;
    rows.push_back(
        {port.name, ferrule_dtype_name(port.dtype), tools::shape_text(array.shape), preview(array)});
  }
  if (!request.output.empty()) write_arrays(request.output, outputs);
  std::cout << tools::table_text(rows, "<<<<");
}

void inspect_verb(const Request& request) {
  const Subject subject = open_subject(request);
  const Program& program = subject.program;
  const std::optional<size_t> method = chosen_method(request, program);
  if (request.dot) {
    std::cout << tools::to_dot(program, method);
    return;
  }
  if (request.kernels || request.worker_kernels) {
    for (const std::string& name :
         request.kernels ? tools::kernels_of(program) : tools::worker_kernels_of(program))
      std::cout << name << '\n';
    return;
  }
  tools::Summary summary = tools::summarise(program, method);
  for (tools::MethodSummary& each : summary.methods) {
    if (subject.sample_rate != 0) each.sample_rate = subject.sample_rate;
  }
  std::cout << (request.json ? to_json(summary) : to_text(summary));
}

void bench_verb(const Request& request) {
  const Trial trial(request);
  if (request.runner.is_wanted) return bench_runner(request, trial.samples);
  const tools::Benchmark benchmark =
      run_benchmark(trial.samples, {static_cast<size_t>(request.threads), request.seconds,
                                    static_cast<size_t>(request.calls), request.profile, request.trace});
  if (!benchmark.fallback_reason.empty()) warn_of_fallback(benchmark.fallback_reason.c_str());
  std::cout << (request.json ? to_json(benchmark) : to_text(benchmark));
}

}  // namespace

std::optional<size_t> chosen_method(const Request& request, const Program& program) {
  if (request.methods.empty()) return std::nullopt;
  const std::string& wanted = request.methods.front();
  size_t method = 0;
  if (ferrule_program_find_method(program.get(), wanted.c_str(), &method, nullptr) == FERRULE_OK)
    return method;
  method = static_cast<size_t>(parse_integer(wanted).value_or(-1));
  return method < program.method_count() ? method : program.find_method(wanted);
}

Program open_program(const Request& request) { return open_subject(request).program; }

void perform(const Request& request) {
  if (std::ranges::count(request.files, "") > 0 ||
      (request.verb == Verb::kCompile && request.output.empty())) {
    throw UsageError("a file's name is empty");
  }
  refuse_to_replace_a_model(request, request.output);
  refuse_to_replace_a_model(request, request.trace);
  refuse_to_replace_a_model(request, request.record);
  apply_limits(request.limits);
  switch (request.verb) {
    case Verb::kCompile:
      return compile_verb(request);
    case Verb::kRun:
      return run_verb(request);
    case Verb::kInspect:
      return inspect_verb(request);
    case Verb::kBench:
      if (request.files.size() > 1 && (!is_export(request.files[1]) || request.runner.is_wanted))
        throw UsageError("a second file must be an export, .pte or .mlpackage, which no runner takes");
      if (!request.against.empty() || request.files.size() > 1 ||
          std::ranges::any_of(request.files, is_package))
        hand_over(request);
      return bench_verb(request);
    case Verb::kExport:
      return export_verb(request);
    case Verb::kWorker:
      return worker_verb(request);
    case Verb::kServe:
      return serve_verb(request);
    case Verb::kDevices:
      std::cout << (request.json ? tools::devices_json() : tools::devices_text());
      return;
    case Verb::kCheck:
      hand_over(request);
  }
}

}  // namespace ferrule::cli
