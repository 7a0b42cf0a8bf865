// The functions of compiler.hpp, and their forms that take passes.
#include "ferrule/compiler.hpp"

#include <algorithm>
#include <map>
#include <new>

#include "batching/batching.h"
#include "compile/atomic_file.h"
#include "compile/backend_choice.h"
#include "compile/backend_reports.h"
#include "compile/batched_method.h"
#include "custom/passes.h"
#include "format/calls.h"
#include "format/header.h"
#include "import/import.h"
#include "ir/budget.h"
#include "stream/stream.h"

namespace ferrule {
namespace {

/// Methods share a state by its name.
void require_matching_states(const std::vector<std::unique_ptr<ir::Graph>>& graphs) {
  std::map<std::string, ir::Value> states;
  for (const auto& graph : graphs) {
    for (const ir::StatePair& pair : graph->states) {
      const ir::Value state = graph->body.parameters[pair.input];
      const auto& [name, first] = *states.try_emplace(graph->input_names[pair.input], state).first;
      if (first.dtype() != state.dtype() || first.rank() != state.rank()) {
        fail("the state {} is {} in one model and {} in another", in_quotes(name), first.type().to_string(),
             state.type().to_string());
      }
    }
  }
}

/// Writing spends its time on weights, and asks for each as it comes to it.
void report_writing(Weights& weights, const CompileOptions& options) {
  double total = 0;
  for (const PendingWeight& weight : weights) total += static_cast<double>(weight.bytes);
  double written = 0;
  for (PendingWeight& weight : weights) {
    weight.produce = [&options, done = written / std::max(total, 1.0), produce = std::move(weight.produce)] {
      options.on_progress("writing", done);
      return produce();
    };
    written += static_cast<double>(weight.bytes);
  }
}

void add_methods(std::span<const Source> sources, const CompileOptions& options,
                 std::span<const custom::Pass> passes, Placement placement, Draft& draft) {
  std::vector<std::unique_ptr<ir::Graph>> graphs = import_models(sources, options, evaluate_constants);
  require_matching_states(graphs);
  batching::check_mask(options, graphs);
  const GraphOptions settings{fit_to_graphs(std::move(placement), graphs),
                              options.optimize,
                              options.rewrite_limit.value_or(SIZE_MAX),
                              options.on_progress,
                              passes,
                              product_precision(options)};
  for (size_t i = 0; i < graphs.size(); ++i) {
    try {
      // Methods share a state by its name, which two histories must not.
      stream::convert(*graphs[i], options, graphs.size() > 1 ? graphs[i]->name + "." : "",
                      evaluate_constants);
      add_batched_method(*graphs[i], sources[i], options, settings, draft);
      draft.methods.back()->sample_rate = options.sample_rate;
      if (options.precision != CompileOptions().precision)
        draft.methods.back()->precision = options.precision;
    } catch (const Error& error) {
      if (sources[i].path.empty()) throw;
      throw within(printable(sources[i].path.string()), error);
    }
    graphs[i].reset();
  }
}

/// Gives each method that has delegates a twin for the CPU alone.
void add_fallbacks(std::span<const Source> sources, CompileOptions options,
                   std::span<const custom::Pass> passes, Draft& draft) {
  auto methods = std::exchange(draft.methods, {});
  const auto has_backends = [](const auto& method) {
    return std::ranges::any_of(method->delegates,
                               [](const auto& each) { return !names_operator(each->backend); });
  };
  if (std::ranges::any_of(methods, has_backends)) {
    options.backends.clear();
    options.place.clear();
    options.on_warning = nullptr;
    options.pack = false;
    add_methods(sources, options, passes, choose_backends(options), draft);
  }
  for (size_t i = 0; i < draft.methods.size(); ++i) {
    if (!has_backends(methods[i])) continue;
    if (!draft.methods[i]->delegates.empty()) {
      unsupported("a method that calls {} cannot have a fallback: leave out --fallback",
                  printable(draft.methods[i]->delegates[0]->backend));
    }
    methods[i]->fallback = std::move(draft.methods[i]);
  }
  draft.methods = std::move(methods);
}

Draft draft_program(std::span<const Source> files, const CompileOptions& options,
                    std::span<const custom::Pass> passes) {
  if (files.empty()) fail("there is no model to compile");
  custom::check_passes(passes);
  const Placement placement = choose_backends(options);
  const std::vector<Source> sources = one_for_each_method(files);
  Draft draft;
  draft.halves_weights = options.precision == "fp16";
  add_methods(sources, options, passes, placement, draft);
  warn_of_idle_backends(options, draft);
  if (options.fallback) add_fallbacks(sources, options, passes, draft);
  if (options.on_progress) report_writing(draft.weights, options);
  return draft;
}

template <class Body>
auto within_budget(const CompileOptions& options, Body body) {
  const Budget budget(options.limits, options.should_stop);
  try {
    return body();
  } catch (const std::bad_alloc&) {
    throw Error("out of memory while compiling", FERRULE_OUT_OF_MEMORY);
  }
}

}  // namespace

Program compile(std::span<const Source> sources, const CompileOptions& options,
                const ferrule_load_options* load_options) {
  return custom::compile(sources, options, {}, load_options);
}

Program custom::compile(std::span<const Source> sources, const CompileOptions& options,
                        std::span<const Pass> passes, const ferrule_load_options* load_options) {
  const std::vector<const ferrule_backend*> known = backends();
  const ferrule_load_options defaults{.struct_size = sizeof(defaults),
                                      .backends = known.data(),
                                      .backend_count = known.size(),
                                      .defer_backends = 1,
                                      .limits = options.limits};
  return within_budget(options, [&] {
    return load_draft(draft_program(sources, options, passes),
                      load_options != nullptr ? load_options : &defaults);
  });
}

void compile_to_file(std::span<const Source> sources, const std::filesystem::path& output,
                     const CompileOptions& options) {
  custom::compile_to_file(sources, output, options, {});
}

void custom::compile_to_file(std::span<const Source> sources, const std::filesystem::path& output,
                             const CompileOptions& options, std::span<const Pass> passes) {
  for (const Source& source : sources) {
    std::error_code absent;
    if (std::filesystem::equivalent(source.path, output, absent))
      fail("{}: the output would replace the model", printable(output.string()));
  }
  within_budget(options, [&] {
    Draft draft = draft_program(sources, options, passes);
    AtomicFile file(output);
    write_program(std::move(draft), file);
    file.commit();
  });
}

void save(const Program& program, const std::filesystem::path& output) {
  AtomicFile file(output);
  file.append(program.bytes());
  file.commit();
}

bool is_program(std::span<const std::byte> bytes) { return has_magic(bytes); }

}  // namespace ferrule
