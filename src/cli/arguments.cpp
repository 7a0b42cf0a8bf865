// The only file that sees CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <cmath>

#include "base/checked.h"
#include "base/limits.h"
#include "cli/request.h"
#include "tools/runner_benchmark.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  ferrule run model.onnx                       compile it and call it once, on noise
  ferrule compile model.onnx -o model.fer      compile it to a file
  ferrule inspect model.fer                    list its inputs, outputs and costs
  ferrule check model.onnx model.fer           compare its results with its own engine's
  ferrule bench model.onnx --against onnxruntime
  ferrule export model.onnx -o model.pte       write it for ExecuTorch, or as .mlpackage for Core ML

`ferrule VERB --help` says more. Exit status: 0 done, 1 failed, 2 wrong usage.)";

constexpr const char* kCompileExamples = R"(Examples:
  ferrule compile resnet.onnx -o resnet.fer --shape x=1x3x224x224
  ferrule compile bert.onnx -o bert.fer --dim batch_size=1..8 --dim sequence_length=1..512
  ferrule compile vad.onnx -o vad.fer --state stateN=state --const sr=16000
  ferrule compile vad.onnx -o vad.fer --description vad.json
  ferrule compile yolo.onnx -o yolo.fer --backend vulkan,xnnpack --place 'Resize=cpu' --fallback
  ferrule compile encoder.onnx decoder.onnx -o both.fer)";

constexpr const char* kRunExamples = R"(Examples:
  ferrule run model.onnx
  ferrule run model.fer --input x=x.npy -o outputs.npz
  ferrule run both.fer --method decoder --input inputs.npz --calls 10
  ferrule run model.fer --expect record.npz
  ferrule run amp.onnx --state hout=hin --audio guitar.wav -o amplified.wav --block 64
  ferrule run vad.fer --audio speech.flac --block 512 --context 64 -o voice.csv)";

constexpr const char* kInspectExamples = R"(Examples:
  ferrule inspect model.fer
  ferrule inspect model.onnx --shape x=1x3x224x224 --json
  ferrule inspect model.fer --dot | dot -Tsvg > model.svg)";

constexpr const char* kCheckExamples = R"(Examples:
  ferrule check model.onnx
  ferrule check model.onnx model.fer --input x=photo.npy
  ferrule check vad.onnx --state stateN=state --calls 100
  ferrule check model.pt2 --against executorch
  ferrule check model.onnx model.fer --record record.npz

It needs Python with the package ferrule, and onnxruntime for ONNX, torch for .pt2 or executorch for .pte.)";

constexpr const char* kBenchExamples = R"(Examples:
  ferrule bench model.fer --threads 4
  ferrule bench model.fer --profile --trace trace.json
  ferrule bench model.onnx --against onnxruntime,openvino
  ferrule bench model.pt2 --against torch,executorch
  ferrule bench encoder.fer --runner pack --clients 32

--against needs Python with the package ferrule, and those of the peers.)";

constexpr const char* kExportExamples = R"(Examples:
  ferrule export model.onnx -o model.pte --check
  ferrule export bert.onnx -o bert.pte --dim batch_size=1..1 --dim sequence_length=1..512
  ferrule export vad.onnx -o vad.pte --description vad.json --backend portable
  ferrule export model.pt2 -o model.mlpackage --precision fp16

--backend is xnnpack (the default), portable, vulkan or coreml. The last two, and --check, need Python
with the packages ferrule and executorch.)";

constexpr const char* kWorkerExamples = R"(Examples:
  ferrule worker --listen unix:/tmp/worker.sock
  ferrule worker --listen tcp:0.0.0.0:7000 --token-file token.txt --max-memory 2GB
  ferrule worker --listen serial:/dev/ttyUSB0:921600 --remote tcp:localhost:7000

It prints its address, and serves until it is interrupted. The link is not encrypted.)";

constexpr const char* kServeExamples = R"(Examples:
  ferrule serve resnet.fer bert.fer --port 8000
  ferrule serve vad.onnx --state stateN=state --const sr=16000
  ferrule serve /mnt/models --host 0.0.0.0 --port 8080 --token-file token.txt

It prints its address, and speaks the Open Inference Protocol (KServe v2) until it is interrupted.
The link is not encrypted.)";

constexpr int64_t kMostBlockSamples = int64_t{1} << 26;

constexpr const char* kPoprtGroup = "PopRT's spellings, which also ask for a runner";
constexpr const char* kFileHelp = "A .fer file, or a model to compile first";

CLI::Option* add_limit_flag(CLI::App& verb, Request& request) {
  return verb
      .add_option("--limit", request.limits,
                  "file_bytes, nodes, nesting, rank, folded_bytes, loop_trips or memory_bytes")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false)
      ->group("Limits");
}

class VerbFlags {
 public:
  VerbFlags(CLI::App& app, Request& request, Verb verb, const char* name, const char* purpose,
            const char* examples)
      : verb_(*app.add_subcommand(name, purpose)), request_(request) {
    verb_.footer(examples)->callback([&request, verb] { request.verb = verb; });
    const auto compile_flag = [&](const char* flag, const char* form, std::vector<std::string>& values,
                                  const char* help) {
      list(flag, form, values, help)->group("Compile flags");
    };
    CompileFlags& flags = request.compile;
    parsed("--description", "FILE.json", "Read these options from a file; flags beside it win",
           [&flags](const std::string& path) { flags.description = path; })
        ->group("Compile flags");
    compile_flag("--weights", "FILE.ptd", flags.weights, "A .pte file's weights (those in its folder)");
    compile_flag("--shape", "INPUT=1x3xHxW", flags.shapes, "Fix an input's shape; a size may be a name");
    compile_flag("--dim", "NAME=MIN..MAX", flags.dims, "Bound a named dimension");
    compile_flag("--const", "INPUT=VALUE", flags.constants, "Make an input a constant: numbers or a .npy");
    compile_flag("--output", "NAME", flags.outputs, "Keep this value, even an inner one; drop the rest");
    compile_flag("--state", "OUTPUT=INPUT", flags.state, "Feed an output to an input of the next call");
    compile_flag("--stream", "INPUT=AXIS", flags.stream,
                 "Take only new samples on this axis; keep the history");
    count("--sample-rate", flags.sample_rate, 1, INT32_MAX, "In hertz; kept, and checked against audio")
        ->group("Compile flags");
    compile_flag("--backend", "NAME,...", flags.backends,
                 "xnnpack, vulkan, remote[:NAME]; the CPU takes the rest");
    compile_flag("--place", "PATTERN=BACKEND", flags.place,
                 "Pin nodes by name or operator; the last match wins");
    flag("--fallback", flags.fallback, "Also store the CPU's form, for when a backend cannot start")
        ->group("Compile flags");
    parsed("--precision", "P", "fp32; fp16 to halve the file; bf16 or int8 for faster products on the CPU",
           [&flags](const std::string& name) { flags.precision = name; })
        ->group("Compile flags");
    parsed("--mask", "INPUT", "The input that marks padding (the one with mask in its name)",
           [&flags](const std::string& name) { flags.mask = name; })
        ->group("Compile flags");
    flag("--no-pack", flags.no_pack, "Leave out the packed form, which only PackRunner uses")
        ->group("Compile flags");
    parsed("--pool", "mean|cls", "Make an encoder give one vector for each sequence",
           [&flags](const std::string& name) { flags.pool = name; })
        ->check(CLI::IsMember({"mean", "cls"}).description(""))
        ->group("Compile flags");
    flag("--normalize", flags.normalize, "Scale that vector to length 1")->group("Compile flags");
    flag("--no-optimize", flags.no_optimize, "Leave out optional rewrites, to find a fault")
        ->group("Compile flags");
    add_limit_flag(verb_, request);
  }

  CLI::Option* files(const char* name, const char* help) {
    return verb_.add_option(name, request_.files, help)->required()->type_name("");
  }

  /// Each use of the flag takes one value, so that a file's name may follow it.
  CLI::Option* list(const char* name, const char* form, std::vector<std::string>& values, const char* help) {
    return verb_.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
  }

  CLI::Option* text(const char* name, const char* form, std::string& value, const char* help) {
    return verb_.add_option(name, value, help)->type_name(form);
  }

  /// For a value that is empty when the flag is absent.
  CLI::Option* nonempty(const char* name, const char* form, std::string& value, const char* help) {
    return parsed(name, form, help, [name, &value](const std::string& given) {
      if (given.empty()) throw UsageError(std::string(name) + " is empty");
      value = given;
    });
  }

  CLI::Option* flag(const char* name, bool& value, const char* help) {
    return verb_.add_flag(name, value, help);
  }

  CLI::Option* count(const char* name, int64_t& value, int64_t least, int64_t most, const char* help) {
    return parsed(name, "N", help, [=, &value](const std::string& given) {
      value = parse_integer(given).value_or(-1);
      if (value >= least && value <= most) return;
      throw UsageError(std::string(name) + " takes a whole number from " + std::to_string(least) +
                       (most < kInt64Max ? " to " + std::to_string(most) : " up") + ", not " +
                       tools::in_quotes(given));
    });
  }

  CLI::Option* amount(const char* name, double& value, const char* help) {
    return parsed(name, "X", help, [=, &value](const std::string& given) {
      char* end = nullptr;
      value = std::strtod(given.c_str(), &end);
      if (!given.empty() && *end == '\0' && value >= 0 && std::isfinite(value)) return;
      throw UsageError(std::string(name) + " takes a number that is not negative, not " +
                       tools::in_quotes(given));
    });
  }

  void method(const char* help) {
    parsed("--method", "NAME", help,
           [&methods = request_.methods](const std::string& name) { methods = {name}; });
  }

  void calling(const char* calls_help) {
    method("By name or index (the first)");
    list("--input", "[NAME=]FILE", request_.inputs, "A .npy, or a .npz by name; the rest get noise");
    count("--calls", request_.calls, 1, kInt64Max, calls_help);
    count("--threads", request_.threads, 1, kMaxThreads, "Threads for each call (1)");
    count("--seed", request_.seed, 0, kInt64Max, "Of the noise (0)");
    delegate_flags("--token");
  }

  /// After the other flags of `bench`, and with its file not required.
  void runner_flags() {
    RunnerFlags& flags = request_.runner;
    const auto own = [&](CLI::Option* option) {
      return option->each([&flags](const std::string&) { flags.is_wanted = true; })->group("Runner flags");
    };
    own(parsed("--runner", "KIND", "light, model, host-concat, fusion or pack",
               [&flags](const std::string& name) {
                 try {
                   flags.name = tools::runner_name(tools::runner_kind(name));
                 } catch (const Error& error) {
                   throw UsageError(error.what());
                 }
               }));
    const auto both = [&](const char* name, const char* poprt_name, int64_t& value, int64_t least,
                          int64_t most, const char* help) {
      CLI::Option* option = own(count(name, value, least, most, help));
      own(count(poprt_name, value, least, most, ""))
          ->description(std::string("As ") + name)
          ->excludes(option)
          ->group(kPoprtGroup);
    };
    both("--clients", "--numThreads", flags.clients, 1, tools::kMostClients,
         "Threads that send requests (8)");
    both("--rows", "--batchSize", flags.rows, 1, INT32_MAX, "In each request");
    both("--max-batch", "--maxValidNum", flags.max_batch, 0, INT32_MAX,
         "The most rows or sequences in one call");
    own(amount("--batch-timeout", flags.timeout, "Seconds that a batch may wait to fill (0)"));
    own(count("--workers", flags.workers, 1, kMaxThreads, "Calls that run at once (1)"));
    own(text("-o", "FILE.npz", request_.output, "Save one request's inputs and outputs"));

    const auto poprt = [&](CLI::Option* option) { return own(option)->group(kPoprtGroup); };
    poprt(list("--popef", "FILE", request_.files, "In place of FILE"))->expected(1)->excludes("FILE");
    poprt(count("--iteration", request_.calls, 1, kInt64Max, "As --calls: requests in all"))
        ->excludes("--calls");
    poprt(count("--packTimeout", flags.timeout_us, 0, INT32_MAX, "As --batch-timeout, in microseconds"))
        ->excludes("--batch-timeout");
    poprt(list("--index", "N", request_.methods, "As --method"))->expected(1)->excludes("--method");
    poprt(parsed("--maskName", "INPUT", "The input that marks padding",
                 [&flags](const std::string& name) { flags.mask = name; }));
    poprt(parsed("--dynamicInputName", "INPUT", "An input that must be a sequence",
                 [&flags](const std::string& name) { flags.dynamic_input = name; }));
    verb_.parse_complete_callback([&request = request_] {
      if (request.files.empty()) throw CLI::RequiredError("FILE");
      if (request.runner.is_wanted && (!request.against.empty() || request.profile || !request.trace.empty()))
        throw UsageError("a runner cannot be timed with --against, --profile or --trace");
    });
  }

  /// For a FlagReader.
  CLI::Option* kept(const char* name, const char* form, const char* help) {
    return parsed(name, form, help,
                  [&flags = request_.server, name](const std::string& value) { flags[name] = value; });
  }

  void delegate_flags(const char* token_flag) {
    const auto setting = [&](const char* name, const char* form, std::string& value, const char* help) {
      nonempty(name, form, value, help)->group("Backend flags");
    };
    setting("--device", "N|NAME", request_.device, "A GPU that `ferrule devices` lists (the best)");
    setting("--remote", "ADDRESS", request_.remote, "A worker's: unix:PATH or tcp:HOST:PORT (a local one)");
    setting(token_flag, "TOKEN", request_.token, "The worker's; FERRULE_TOKEN hides it from other users");
    amount("--timeout", request_.timeout, "Seconds that a worker or a device may take to answer")
        ->each([](const std::string& given) {
          if (std::strtod(given.c_str(), nullptr) <= 0)
            throw UsageError("--timeout takes a number of seconds above 0, not " + tools::in_quotes(given));
        })
        ->group("Backend flags");
  }

 private:
  CLI::Option* parsed(const char* name, const char* form, const char* help,
                      const std::function<void(const std::string&)>& parse) {
    return verb_.add_option_function<std::string>(name, parse, help)->type_name(form);
  }

  CLI::App& verb_;
  Request& request_;
};

void define_verbs(CLI::App& app, Request& request) {
  VerbFlags compile(app, request, Verb::kCompile, "compile", "Compile models to a .fer file",
                    kCompileExamples);
  compile.files("MODEL", "ONNX, .pt2 or .pte files, whose methods the program gets");
  compile.text("-o", "FILE.fer", request.output, "Where to write the program")->required();
  compile.list("--method", "NAME", request.methods, "Name the methods, in order (the files' stems)");

  VerbFlags run(app, request, Verb::kRun, "run", "Call a model and show or save its outputs", kRunExamples);
  run.files("FILE", kFileHelp)->expected(1);
  run.calling("Consecutive calls (1)");
  run.text("-o", "FILE.npz", request.output, "Save the last call's outputs; one can go to a .npy");
  run.text("--audio", "FILE", request.audio, "Play a sound file through it; -o takes sound, .csv or .npz");
  run.count("--block", request.block, 1, kMostBlockSamples, "New samples in each call (the model's, or 512)");
  run.count("--context", request.context, 0, kMostBlockSamples, "Earlier samples before each block (0)");
  CLI::Option* expect = run.nonempty("--expect", "FILE.npz", request.expect,
                                     "Repeat the calls that `check --record` saved, and compare");
  for (const char* other : {"--input", "--calls", "--seed", "-o", "--audio"}) expect->excludes(other);
  run.amount("--tolerance", request.tolerance, "With --expect: in place of the record's")->needs(expect);

  VerbFlags inspect(app, request, Verb::kInspect, "inspect", "List a model's inputs, outputs and costs",
                    kInspectExamples);
  inspect.files("FILE", kFileHelp)->expected(1);
  inspect.method("Only this method, by name or index");
  CLI::Option* json = inspect.flag("--json", request.json, "Print JSON");
  CLI::Option* dot =
      inspect.flag("--dot", request.dot, "Print the steps as a Graphviz graph")->excludes(json);
  CLI::Option* kernels = inspect.flag("--kernels", request.kernels, "List the kernels that loading it needs");
  kernels->excludes(json, dot);
  inspect.flag("--worker-kernels", request.worker_kernels, "List the kernels that its worker needs")
      ->excludes(json, dot, kernels);

  const auto is_peer =
      CLI::IsMember({"onnxruntime", "openvino", "executorch", "torch", "torch:mps", "torch:cuda"})
          .description("");
  VerbFlags check(app, request, Verb::kCheck, "check", "Compare a model's results with another engine's",
                  kCheckExamples);
  check.files("MODEL", "The model, and then perhaps the .fer, .pte or .mlpackage made from it")
      ->expected(1, 2);
  check.calling("Consecutive calls (8)");
  check.text("--against", "PEER", request.reference, "The reference, if not the model's own engine")
      ->check(is_peer);
  check.amount("--tolerance", request.tolerance,
               "On max|got - ref| / (1 + max|ref|) (1e-4; wider at a lower precision)");
  check.nonempty("--record", "FILE.npz", request.record,
                 "Save the inputs and the expected outputs, for `run --expect`");

  VerbFlags bench(app, request, Verb::kBench, "bench", "Time a model, alone or beside other engines",
                  kBenchExamples);
  bench.files("FILE", "A .fer file, or a model and then perhaps its export")->expected(1, 2)->required(false);
  bench.calling("Time this many calls, however long they take");
  bench.amount("--seconds", request.seconds, "How long to time each engine for (1)");
  bench.list("--against", "PEER,...", request.against, "Time these side by side")
      ->delimiter(',')
      ->check(is_peer);
  bench.flag("--profile", request.profile, "Show each step's time, share, GFLOP/s and source node");
  bench.text("--trace", "FILE.json", request.trace, "Write a trace for ui.perfetto.dev");
  bench.flag("--json", request.json, "Print JSON");
  bench.runner_flags();

  VerbFlags write(app, request, Verb::kExport, "export", "Write a model for ExecuTorch or Core ML",
                  kExportExamples);
  write.files("MODEL", "An ONNX, .pt2 or .pte file")->expected(1);
  write.text("-o", "FILE.pte|FILE.mlpackage", request.output, "What to write, and where")->required();
  write.flag("--check", request.check, "Then compare it with the model, as check does");
  write.calling("With --check: consecutive calls (8)");
  write.amount("--tolerance", request.tolerance, "With --check: as in check");
}

void define_serve(CLI::App& app, Request& request) {
  VerbFlags serve(app, request, Verb::kServe, "serve", "Serve models over HTTP", kServeExamples);
  serve.files("FILE", ".fer files, models to compile first, or folders of them");
  serve.kept("--host", "HOST", "The address to listen on (127.0.0.1)");
  serve.kept("--port", "N", "0 picks a free one (8000)");
  serve.kept("--name", "NAME", "Of the only model (its file's stem)");
  serve.kept("--token", "T", "That clients must give as a bearer token (FERRULE_TOKEN)");
  serve.kept("--token-file", "FILE", "The same from a file, which other users cannot see");
  serve.method("Only this method, by name or index (all)");
  serve.kept("--runner", "R", "light, model, host-concat, fusion or pack (what suits each model)");
  serve.count("--threads", request.threads, 1, kMaxThreads, "Threads for each call (1)");
  serve.kept("--workers", "N", "Calls at a time, for each model (cores / threads, up to 8)");
  serve.kept("--max-batch", "N", "Rows or sequences in one call (the runner's choice)");
  serve.kept("--max-tokens", "N", "Positions in one packed call (the runner's choice)");
  serve.kept("--batch-timeout", "SECONDS", "How long a batch may wait to fill (0)");
  serve.flag("--drop-padding", request.drop_padding, "Skip padded positions, whose outputs are then zero");
  serve.delegate_flags("--remote-token");
  for (CLI::Option* limit : {
           serve.kept("--max-queue", "N", "Requests that wait, for each model (512)"),
           serve.kept("--max-body", "SIZE", "Of a request, after inflation (64MB)"),
           serve.kept("--max-bodies", "SIZE", "Of all requests in hand (1GB)"),
           serve.kept("--max-header", "SIZE", "Of a request's first line and headers (16kB)"),
           serve.kept("--max-depth", "N", "Of a request's JSON (32)"),
           serve.kept("--max-connections", "N", "At the same time (1024)"),
           serve.kept("--max-sequences", "N", "Open ones, for each model (1024)"),
           serve.kept("--idle-timeout", "SECONDS", "Of a connection between requests (120)"),
           serve.kept("--stall-timeout", "SECONDS", "For each 16kB of a request or a reply (30)"),
           serve.kept("--sequence-timeout", "SECONDS", "Of a sequence between requests (60)"),
           serve.kept("--drain-timeout", "SECONDS", "After SIGTERM, for a client to finish a message (5)"),
       })
    limit->group("Limits");
}

void define_devices(CLI::App& app, Request& request) {
  CLI::App& verb =
      *app.add_subcommand("devices", "List the CPU's instruction sets, and the GPUs that --device picks");
  verb.footer("Examples:\n  ferrule devices\n  ferrule devices --json")->callback([&request] {
    request.verb = Verb::kDevices;
  });
  verb.add_flag("--json", request.json, "Print JSON");
}

void define_worker(CLI::App& app, Request& request) {
  CLI::App& verb = *app.add_subcommand("worker", "Run the remote parts of other runtimes' programs");
  verb.footer(kWorkerExamples)->callback([&request] { request.verb = Verb::kWorker; });
  const auto flag = [&](const char* name, const char* form, const char* help) {
    const auto keep = [&request, name](const std::string& value) { request.server[name] = value; };
    return verb.add_option_function<std::string>(name, keep, help)->type_name(form);
  };
  flag("--listen", "ADDRESS", "unix:PATH, tcp:HOST:PORT or serial:DEVICE[:BAUD]")->required();
  flag("--token", "T", "That clients must give (FERRULE_TOKEN); needed beyond loopback");
  flag("--token-file", "FILE", "The same from a file, which other users cannot see");
  flag("--remote", "ADDRESS", "The next worker, for programs that delegate again");
  flag("--remote-token", "T", "The next worker's token (this one's)");
  flag("--device", "D", "Which GPU: a number or part of a name");
  flag("--threads", "N", "Threads for each client (1)");
  verb.add_flag_callback(
      "--local", [&request] { request.server["--local"]; },
      "For a parent: end with standard input; lift limits");
  for (CLI::Option* limit : {
           flag("--max-program", "SIZE", "Of one program (4.3GB)"),
           flag("--max-message", "SIZE", "Of a call's inputs, its outputs, or a state (1.07GB)"),
           flag("--max-memory", "SIZE", "Of all clients together (3/4 of the machine's)"),
           flag("--max-connections", "N", "At the same time (64)"),
           flag("--handshake-timeout", "SECONDS", "For a client to give its token (10)"),
           flag("--stall-timeout", "SECONDS", "Of a pause within a message (30; 1 on a serial line)"),
           flag("--idle-timeout", "SECONDS", "Of a pause between messages (none)"),
           flag("--call-timeout", "SECONDS", "Of one call (600, or its client's timeout if less)"),
       })
    limit->group("Limits");
  add_limit_flag(verb, request);
}

}  // namespace

std::optional<Request> parse_arguments(int count, const char* const* arguments) {
  CLI::App app("Ferrule compiles a trained neural network into one file, and runs it fast.", "ferrule");
  app.get_formatter()->column_width(34);
  app.get_formatter()->label("SUBCOMMAND", "VERB");
  app.set_version_flag("--version", std::string("ferrule ") + ferrule_version(),
                       "Print the version and exit");
  app.require_subcommand(0, 1)->footer(kExamples)->group("Verbs");
  Request request;
  define_verbs(app, request);
  define_serve(app, request);
  define_worker(app, request);
  define_devices(app, request);
  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& asked) {
    app.exit(asked);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::string verb = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + ' ';
    throw UsageError(tools::printable(error.what()) + "\n  see `ferrule " + verb + "--help`");
  }
  if (app.get_subcommands().empty()) throw UsageError("no verb was given\n\n" + app.help());
  return request;
}

}  // namespace ferrule::cli
