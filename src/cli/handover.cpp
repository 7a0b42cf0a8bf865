#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "cli/verbs.h"
#include "options/description.h"
#include "tools/json.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

using tools::Json;

/// The current folder may be a model's download, so Python must not import from it.
constexpr const char* kBootstrap = R"(
import sys
sys.path[:] = filter(None, sys.path)
try:
    from ferrule._handover import main
except ImportError as error:
    sys.exit(f"error: this needs Ferrule's Python package, which {sys.executable} cannot import ({error})\n"
             f"  in Ferrule's source folder, run: {sys.executable} -m pip install '.[check]'")
sys.exit(main())
)";

/// The one beside this program is that of the environment into which pip installed it.
std::string find_interpreter() {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  for (const char* name : {"python3", "python"}) {
    if (!error && access((folder / name).c_str(), X_OK) == 0) return folder / name;
  }
  return "python3";
}

Json settings_json(const Request& request) {
  Json settings = {{"threads", request.threads}};
  if (request.calls > 0) settings["calls"] = request.calls;
  if (request.verb != Verb::kBench) {
    if (request.tolerance >= 0) settings["tolerance"] = request.tolerance;
    if (!request.reference.empty()) settings["against"] = request.reference;
  } else {
    settings.update({{"against", request.against},
                     {"seconds", request.seconds},
                     {"profile", request.profile},
                     {"json", request.json}});
  }
  return settings;
}

Json delegates_json(const Request& request) {
  const auto if_given = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"remote", if_given(request.remote)},
          {"token", if_given(request.token)},
          {"timeout", request.timeout > 0 ? Json(request.timeout) : Json()},
          {"device", if_given(request.device)}};
}

/// A file with no name needs no clearing up, which a process that has been replaced could not do.
void put_on_standard_input(const std::vector<std::span<const std::byte>>& parts) {
  FILE* file = std::tmpfile();
  bool is_written = file != nullptr;
  for (const std::span<const std::byte> part : parts) {
    is_written = is_written && (part.empty() || std::fwrite(part.data(), part.size(), 1, file) == 1);
  }
  if (!is_written || std::fflush(file) != 0 || lseek(fileno(file), 0, SEEK_SET) != 0 ||
      dup2(fileno(file), STDIN_FILENO) < 0) {
    throw Error(std::string("cannot write a temporary file: ") + std::strerror(errno), FERRULE_IO_ERROR);
  }
}

}  // namespace

void hand_over(const Request& request, bool must_export) {
  const CompileOptions options = parse_compile_flags(request.compile);
  const std::vector<tools::NamedArray> inputs = read_inputs(request.inputs);
  Json message = {{"version", ferrule_version()},
                  {"verb", request.verb == Verb::kBench ? "bench" : "check"},
                  {"must_export", must_export},
                  {"only_export", must_export && !request.check},
                  {"method", request.methods.empty() ? Json() : Json(request.methods.front())},
                  {"seed", request.seed},
                  {"options", Json::parse(keywords_json(options))},
                  {"typed", typed_keywords(request.compile)},
                  {"settings", settings_json(request)},
                  {"delegates", delegates_json(request)},
                  {"inputs", Json::array()},
                  {"constants", Json::array()}};
  if (!request.compile.weights.empty()) message["options"]["weights"] = request.compile.weights;
  std::vector<std::span<const std::byte>> parts(1);
  const auto attach = [&](const char* list, const std::string& name, const auto& array) {
    message[list].push_back(
        {{"name", name}, {"dtype", ferrule_dtype_name(array.dtype)}, {"shape", array.shape}});
    parts.emplace_back(array.bytes);
  };
  for (const auto& [name, array] : inputs) attach("inputs", name, array);
  for (const auto& [name, constant] : options.constants) attach("constants", name, constant);
  const std::string line = tools::json_text(message, -1);
  parts.front() = std::as_bytes(std::span(line));
  put_on_standard_input(parts);

  const std::string interpreter = find_interpreter();
  const std::string second = request.files.size() > 1 ? request.files[1] : "";
  const std::string& file = request.verb == Verb::kExport ? request.output : second;
  execlp(interpreter.c_str(), interpreter.c_str(), "-c", kBootstrap, request.files[0].c_str(), file.c_str(),
         (request.verb == Verb::kBench ? request.trace : request.record).c_str(), nullptr);
  throw Error(
      "this needs Python, but " + tools::printable(interpreter) + " cannot be run: " + std::strerror(errno) +
      "\n  install Python 3, and then in Ferrule's source folder run: python3 -m pip install '.[check]'");
}

}  // namespace ferrule::cli
