#include "cli/expect.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <set>

#include "base/dtype.h"
#include "cli/array_files.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kRecordVersion = 1;

/// As `check` measures it.
struct Difference {
  double error = 0;
  /// 1 where it says nothing.
  double cosine = 1;
  int64_t call = 1;
  std::string worst = "no elements";
};

std::vector<double> as_reals(const tools::Array& array) {
  std::vector<double> reals(array.count());
  visit_dtype(static_cast<DType>(array.dtype), [&]<class T>(T stored) {
    for (size_t i = 0; i < reals.size(); ++i) {
      std::memcpy(&stored, &array.bytes[i * sizeof(T)], sizeof(T));
      if constexpr (std::is_arithmetic_v<T>) {
        reals[i] = static_cast<double>(stored);
      } else {
        reals[i] = static_cast<std::conditional_t<std::is_same_v<T, Bool>, bool, float>>(stored);
      }
    }
  });
  return reals;
}

double largest_finite(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

double cosine_of(const std::vector<double>& a, const std::vector<double>& b) {
  const double a_scale = largest_finite(a);
  const double b_scale = largest_finite(b);
  if (a_scale == 0 || b_scale == 0) return 1;
  double ab = 0;
  double aa = 0;
  double bb = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) continue;
    ab += (a[i] / a_scale) * (b[i] / b_scale);
    aa += (a[i] / a_scale) * (a[i] / a_scale);
    bb += (b[i] / b_scale) * (b[i] / b_scale);
  }
  return aa > 0 && bb > 0 ? ab / std::sqrt(aa * bb) : 1;
}

std::string type_text(const tools::Array& array) {
  return fmt::format("{} {}", ferrule_dtype_name(array.dtype), tools::shape_text(array.shape));
}

Difference difference(const tools::Array& got, const tools::Array& expected, int64_t call) {
  if (got.dtype != expected.dtype || got.shape != expected.shape)
    return {kInfinity, 1, call, fmt::format("got {}, expected {}", type_text(got), type_text(expected))};
  const std::vector<double> ours = as_reals(got);
  const std::vector<double> theirs = as_reals(expected);
  const bool is_real = is_float(static_cast<DType>(got.dtype));
  const size_t width = ferrule_dtype_size(got.dtype);
  const double scale = 1 + largest_finite(theirs);
  const auto error_at = [&](size_t i) {
    if (!is_real)
      return std::memcmp(&got.bytes[i * width], &expected.bytes[i * width], width) == 0 ? 0 : kInfinity;
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) return 0.0;
    const double gap = std::abs(ours[i] - theirs[i]) / scale;
    return std::isnan(gap) ? kInfinity : gap;
  };
  if (ours.empty()) return {.call = call};
  size_t worst = 0;
  for (size_t i = 1; i < ours.size(); ++i) worst = error_at(i) > error_at(worst) ? i : worst;
  return {error_at(worst), is_real ? cosine_of(ours, theirs) : 1, call,
          fmt::format("element {}: got {:.9g}, expected {:.9g}", worst, ours[worst], theirs[worst])};
}

std::string key_of(int64_t call, const char* role, const ferrule_port& port) {
  return fmt::format("{}/{}/{}", call, role, tools::printable(port.name));
}

}  // namespace

Record Record::read(const std::string& path) {
  Record record;
  record.shown_path_ = tools::printable(path);
  for (auto& [name, array] : read_arrays(path)) record.arrays_.emplace(name, std::move(array));
  if (record.find("version") == nullptr)
    throw Error(record.shown_path_ + ": this is not a record: make one with `ferrule check --record`");
  if (record.number("version") != kRecordVersion)
    throw Error(record.shown_path_ + ": the record is newer than this Ferrule: upgrade it",
                FERRULE_UNSUPPORTED);
  return record;
}

const tools::Array* Record::find(const std::string& key) const {
  const auto found = arrays_.find(key);
  return found != arrays_.end() ? &found->second : nullptr;
}

const tools::Array& Record::at(const std::string& key) const {
  if (const tools::Array* array = find(key)) return *array;
  throw Error(
      fmt::format("{}: the record lacks {}: is it another model's?", shown_path_, tools::in_quotes(key)));
}

double Record::number(const std::string& key) const {
  const std::vector<double> values = as_reals(at(key));
  if (values.size() == 1 && values[0] >= 0 && values[0] <= INT32_MAX) return values[0];
  throw Error(fmt::format("{}: the record's {} is wrong", shown_path_, tools::in_quotes(key)),
              FERRULE_INVALID_FILE);
}

std::string Record::method() const {
  const std::vector<std::byte>& name = at("method").bytes;
  return {reinterpret_cast<const char*>(name.data()), name.size()};
}

void Record::require_same_ports(const Instance& instance, int64_t calls) const {
  std::set<std::string> known = {"version", "method", "calls", "tolerance", "least_cosine"};
  const auto ports = [&](ferrule_port_kind kind) {
    return instance.program().ports(kind, instance.method());
  };
  for (int64_t call = 0; call <= calls; ++call) {
    for (const ferrule_port& port : ports(FERRULE_STATE)) known.insert(key_of(call, "state", port));
    if (call == 0) continue;
    for (const ferrule_port& port : ports(FERRULE_INPUT))
      at(*known.insert(key_of(call, "input", port)).first);
    for (const ferrule_port& port : ports(FERRULE_OUTPUT))
      at(*known.insert(key_of(call, "output", port)).first);
  }
  for (const auto& [key, array] : arrays_) {
    if (known.contains(key)) continue;
    throw Error(fmt::format("{}: the program has nothing for the record's {}: is it another model's?",
                            shown_path_, tools::in_quotes(key)));
  }
}

Verdict Record::replay(Instance& instance, double tolerance) const {
  const auto calls = static_cast<int64_t>(number("calls"));
  if (calls == 0 || calls > std::ssize(arrays_))
    throw Error(shown_path_ + ": the record's count of calls is wrong", FERRULE_INVALID_FILE);
  require_same_ports(instance, calls);
  const double least_cosine = tolerance < 0 && find("least_cosine") != nullptr ? number("least_cosine") : -1;
  if (tolerance < 0) tolerance = number("tolerance");
  const auto ports = [&](ferrule_port_kind kind) {
    return instance.program().ports(kind, instance.method());
  };
  const std::vector<ferrule_port> outputs = ports(FERRULE_OUTPUT);
  const std::vector<ferrule_port> states = ports(FERRULE_STATE);
  for (size_t i = 0; i < states.size(); ++i) {
    if (const tools::Array* start = find(key_of(0, "state", states[i]))) instance.set_state(i, start->view());
  }

  // By role and name.
  std::map<std::pair<std::string, std::string>, Difference> worst;
  const auto compare = [&](int64_t call, const char* role, const ferrule_port& port,
                           const ferrule_tensor& got) {
    Difference now = difference(tools::Array::copy_of(got), at(key_of(call, role, port)), call);
    Difference& before = worst.try_emplace({role, port.name}, now).first->second;
    now.cosine = before.cosine = std::min(now.cosine, before.cosine);
    if (now.error > before.error) before = std::move(now);
  };
  for (int64_t call = 1; call <= calls; ++call) {
    std::vector<ferrule_tensor> inputs;
    for (const ferrule_port& port : ports(FERRULE_INPUT))
      inputs.push_back(at(key_of(call, "input", port)).view());
    instance.run(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) compare(call, "output", outputs[i], instance.output(i));
    for (size_t i = 0; i < states.size(); ++i) {
      if (find(key_of(call, "state", states[i])) != nullptr)
        compare(call, "state", states[i], instance.state(i));
    }
  }

  std::vector<std::vector<std::string>> rows = {{"", "name", "error", "", "worst element"}};
  bool has_passed = true;
  double error = 0;
  for (const auto& [port, each] : worst) {
    const bool is_turned = each.cosine < least_cosine;
    const bool holds = each.error <= tolerance && !is_turned;
    has_passed = has_passed && holds;
    error = std::max(error, each.error);
    rows.push_back({port.first, port.second, fmt::format("{:.1e}", each.error), holds ? "ok" : "FAILED",
                    is_turned
                        ? fmt::format("a cosine of {:.6f}, which must reach {:g}", each.cosine, least_cosine)
                        : fmt::format("call {}, {}", each.call, each.worst)});
  }
  return {has_passed,
          tools::table_text(rows, "<<><<") +
              fmt::format("{} with {}: over {}, the largest error is {:.1e}, {} the tolerance of {:g}\n",
                          has_passed ? "passed" : "FAILED", instance.program().isa(),
                          tools::counted(calls, "call"), error, error <= tolerance ? "within" : "past",
                          tolerance)};
}

}  // namespace ferrule::cli
