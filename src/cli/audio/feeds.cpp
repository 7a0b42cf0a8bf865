#include "cli/audio/feeds.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "base/dtype.h"
#include "tools/state_suggestions.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

bool names_sample_rate(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) letters += static_cast<char>(std::tolower(letter));
  }
  return letters == "sr" || letters == "samplerate" || letters == "samplingrate";
}

bool is_one_number(const ferrule_port& port) {
  return std::all_of(port.shape, port.shape + port.rank, [](int64_t extent) { return extent == 1; });
}

/// 0 unless the bytes hold exactly one.
double only_number(ferrule_dtype dtype, std::span<const std::byte> bytes) {
  double number = 0;
  visit_dtype(static_cast<DType>(dtype), [&]<class T>(T stored) {
    if constexpr (std::is_arithmetic_v<T>) {
      if (bytes.size() != sizeof(T)) return;
      std::memcpy(&stored, bytes.data(), sizeof(T));
      number = static_cast<double>(stored);
    }
  });
  return number;
}

/// Nothing unless the port asks for a sample rate, in a type that holds any.
std::optional<tools::Array> rate_for(const ferrule_port& port, int rate) {
  if (!names_sample_rate(port.name) || !is_one_number(port) || ferrule_dtype_size(port.dtype) < sizeof(rate))
    return std::nullopt;
  tools::Array array = tools::Array::zeros(port.dtype, tools::Shape(port.rank, 1));
  visit_dtype(static_cast<DType>(port.dtype), [&]<class T>(T stored) {
    if constexpr (std::is_arithmetic_v<T>) stored = static_cast<T>(rate);
    std::memcpy(array.bytes.data(), &stored, sizeof(T));
  });
  return array;
}

/// Among the inputs that are `open`: a streamed one, or else the first that could hold several samples.
size_t audio_input(const std::vector<ferrule_port>& inputs, const std::vector<size_t>& open) {
  const auto rank = [&](size_t i) {
    const ferrule_port& port = inputs[i];
    return (port.time_axis >= 0 ? 4 : 0) + (port.dtype == FERRULE_FLOAT32 ? 2 : 0) +
           (is_one_number(port) ? 0 : 1);
  };
  if (open.empty()) throw Error("the model has no input left for the audio");
  return *std::ranges::max_element(open, {}, rank);
}

[[noreturn]] void refuse_missing(const Program& program, size_t method, size_t audio,
                                 const std::vector<size_t>& missing) {
  const std::vector<ferrule_port> inputs = program.ports(FERRULE_INPUT, method);
  std::string message = fmt::format("the audio goes to {}, but other inputs have no value",
                                    tools::in_quotes(inputs[audio].name));
  std::vector<tools::StateSuggestion> state = tools::suggest_state(program, method);
  std::erase_if(state, [&](const tools::StateSuggestion& pair) {
    return std::ranges::none_of(missing, [&](size_t i) { return pair.input == inputs[i].name; });
  });
  if (!state.empty()) message += "\n  the model seems to have state: give " + tools::state_flags(state);
  for (const size_t i : missing) {
    const std::string name = inputs[i].name;
    if (std::ranges::count(state, name, &tools::StateSuggestion::input) > 0) continue;
    message += fmt::format("\n  give {}, {} or {}", tools::flag_text("--const", name + "=VALUE"),
                           tools::flag_text("--input", name + "=FILE.npy"),
                           tools::flag_text("--state", "OUTPUT=" + name));
  }
  throw Error(message);
}

}  // namespace

Feeds choose_feeds(const Program& program, size_t method, std::vector<tools::NamedArray> given, int rate) {
  const std::vector<ferrule_port> inputs = program.ports(FERRULE_INPUT, method);
  const std::vector<ferrule_port> states = program.ports(FERRULE_STATE, method);
  Feeds feeds{.values = std::vector<tools::Array>(inputs.size())};
  std::vector<bool> is_given(inputs.size());
  for (tools::NamedArray& each : given) {
    if (each.name.empty()) throw Error("with --audio, name each input: --input NAME=FILE.npy");
    if (std::ranges::count(states, each.name, &ferrule_port::name) > 0) {
      feeds.initial_state.push_back(std::move(each));
      continue;
    }
    const size_t index = program.find_port(FERRULE_INPUT, each.name, method);
    if (is_given[index]) throw Error("input " + tools::in_quotes(each.name) + " is given twice");
    is_given[index] = true;
    feeds.values[index] = std::move(each.array);
  }
  std::vector<size_t> open;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_given[i]) continue;
    if (std::optional<tools::Array> value = rate_for(inputs[i], rate)) {
      feeds.values[i] = std::move(*value);
      feeds.notes.push_back(
          fmt::format("input {} gets the file's sample rate, {}", tools::in_quotes(inputs[i].name), rate));
    } else {
      open.push_back(i);
    }
  }
  feeds.audio = audio_input(inputs, open);
  std::erase(open, feeds.audio);
  if (!open.empty()) refuse_missing(program, method, feeds.audio, open);
  return feeds;
}

void check_sample_rate(const Program& program, size_t method, const CompileOptions& options,
                       const Feeds& feeds, const std::string& path, int rate) {
  const auto check = [&](double wanted, const std::string& source) {
    if (!(wanted > 0) || wanted == rate) return;
    throw Error(
        fmt::format("{} has {} samples a second, but the model is for {}, by {}\n  resample the file first",
                    tools::printable(path), rate, wanted, source));
  };
  for (const auto& [name, value] : options.constants) {
    if (names_sample_rate(name))
      check(only_number(value.dtype, value.bytes), "constant " + tools::in_quotes(name));
  }
  const std::vector<ferrule_port> inputs = program.ports(FERRULE_INPUT, method);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!names_sample_rate(inputs[i].name)) continue;
    check(only_number(feeds.values[i].dtype, feeds.values[i].bytes),
          "input " + tools::in_quotes(inputs[i].name));
  }
  // The user's word overrides the author's.
  const uint32_t declared = options.sample_rate != 0 ? options.sample_rate : program.sample_rate(method);
  if (declared != 0) return check(declared, "--sample-rate or its description");
  const char* key = nullptr;
  const char* value = nullptr;
  for (size_t i = 0; ferrule_program_metadata(program.get(), method, i, &key, &value) != 0; ++i) {
    char* end = nullptr;
    const double number = std::strtod(value, &end);
    if (names_sample_rate(key) && *end == '\0') check(number, "its metadata's " + tools::in_quotes(key));
  }
}

}  // namespace ferrule::cli
