#include "base/user_limits.h"

#include <algorithm>
#include <charconv>

#include "base/dtype.h"

namespace ferrule {
namespace {

struct LimitInfo {
  Limit field;
  const char* name;
  /// 0 stands for the machine's memory.
  uint64_t usual;
  uint64_t most = FERRULE_NO_LIMIT;
};

constexpr LimitInfo kLimits[] = {
    {&ferrule_limits::file_bytes, "file_bytes", 64'000'000'000},
    {&ferrule_limits::nodes, "nodes", 2'000'000},
    // Graphs are read and built by recursion, on the caller's stack.
    {&ferrule_limits::nesting, "nesting", 64, 256},
    {&ferrule_limits::rank, "rank", kMaxRank, kMaxRank},
    {&ferrule_limits::folded_bytes, "folded_bytes", 2'000'000'000},
    {&ferrule_limits::loop_trips, "loop_trips", 10'000'000},
    {&ferrule_limits::memory_bytes, "memory_bytes", 0},
};

/// Takes what comes before `separator`, and that too.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken(text.data(), std::min(text.find(separator), text.size()));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

/// 0 if it is none.
uint64_t parse_amount(std::string_view text) {
  if (text == "none") return FERRULE_NO_LIMIT;
  uint64_t amount = 0;
  const char* const digits_end = std::from_chars(text.data(), text.data() + text.size(), amount).ptr;
  text.remove_prefix(static_cast<size_t>(digits_end - text.data()));
  if (text.ends_with('B')) text.remove_suffix(1);
  if (text.empty()) return amount;
  const size_t power = std::string_view("kMGT").find(text.front() == 'K' ? 'k' : text.front());
  if (text.size() > 1 || power == std::string_view::npos) return 0;
  for (size_t i = 0; i <= power; ++i)
    amount = amount > FERRULE_NO_LIMIT / 1000 ? FERRULE_NO_LIMIT : amount * 1000;
  return amount;
}

bool is_possible(const LimitInfo& info, uint64_t value, Status& status) {
  return value <= info.most || value == FERRULE_NO_LIMIT ||
         status.fail(FERRULE_INVALID_ARGUMENT, "the limit ", info.name, " can be at most ", info.most,
                     ", not ", value);
}

}  // namespace

bool parse_limits(std::string_view text, ferrule_limits& limits, Status& status) {
  while (!text.empty()) {
    std::string_view entry = take_until(text, ',');
    const std::string_view name = take_until(entry, '=');
    const auto* info =
        std::ranges::find_if(kLimits, [&](const LimitInfo& each) { return name == each.name; });
    if (info == std::end(kLimits)) {
      status.fail(FERRULE_INVALID_ARGUMENT, "there is no limit ", Quoted{name});
      for (const LimitInfo& each : kLimits) status.add(&each == kLimits ? +": there is " : +", ", each.name);
      return false;
    }
    const uint64_t value = parse_amount(entry);
    if (value == 0) {
      return status.fail(FERRULE_INVALID_ARGUMENT, "the limit ", info->name,
                         " takes a whole number above 0, such as 500, 20k or 2GB, or \"none\", not ",
                         Quoted{entry});
    }
    if (!is_possible(*info, value, status)) return false;
    limits.*info->field = value;
  }
  return true;
}

bool settle_limits(ferrule_limits& limits, const char* environment, uint64_t machine_bytes, Status& status) {
  ferrule_limits inherited{};
  if (environment != nullptr && !parse_limits(environment, inherited, status))
    return status.within("FERRULE_LIMITS");
  for (const LimitInfo& info : kLimits) {
    uint64_t& value = limits.*info.field;
    if (value == 0) value = inherited.*info.field;
    if (value == 0) value = info.usual != 0 ? info.usual : machine_bytes;
    if (!is_possible(info, value, status)) return false;
    value = std::min(value, info.most);
  }
  return true;
}

bool name_limit(Limit limit, uint64_t value, Status& status) {
  const LimitInfo& info = *std::ranges::find(kLimits, limit, &LimitInfo::field);
  status.add(", past the limit ", info.name, "=", value);
  return value < info.most && status.add(" (raise it with --limit, limits= or FERRULE_LIMITS)");
}

}  // namespace ferrule
