#include "cli/flag_reader.h"

#include <cmath>
#include <cstdlib>
#include <fstream>

#include "base/limits.h"
#include "cli/request.h"
#include "ferrule/remote.h"
#include "platform/address.h"
#include "tools/wording.h"
#include "worker/descriptor.h"

namespace ferrule::cli {
namespace {

std::string read_token_file(const std::string& path) {
  std::ifstream file(path);
  char line[2 * FERRULE_MAX_TOKEN_BYTES] = {};
  file.getline(line, sizeof(line));
  if (!file.is_open() || file.bad()) throw worker::system_error("read " + tools::printable(path));
  std::string token = line;
  token.erase(token.find_last_not_of(" \t\r") + 1);
  return token;
}

}  // namespace

const std::string* FlagReader::find(const char* flag) const {
  const auto found = flags_.find(flag);
  return found != flags_.end() ? &found->second : nullptr;
}

void FlagReader::text(const char* flag, std::string& value) const {
  if (const std::string* given = find(flag)) value = *given;
}

void FlagReader::address(const char* flag, std::string& value) const {
  if (find(flag) == nullptr) return;
  text(flag, value);
  Status status;
  if (!platform::Address().parse(value, status))
    throw UsageError(flag + (": " + std::string(status.message())));
}

void FlagReader::count(const char* flag, int64_t most, size_t& value, int64_t least) const {
  if (find(flag) == nullptr) return;
  const int64_t given = parse_integer(*find(flag)).value_or(-1);
  if (given < least || given > most)
    refuse(flag, "a whole number from " + std::to_string(least) + " to " + std::to_string(most));
  value = static_cast<size_t>(given);
}

void FlagReader::size(const char* flag, uint64_t& bytes) const {
  if (find(flag) == nullptr) return;
  static const std::map<std::string, double> units = {{"", 1},     {"B", 1},    {"k", 1e3}, {"K", 1e3},
                                                      {"kB", 1e3}, {"KB", 1e3}, {"M", 1e6}, {"MB", 1e6},
                                                      {"G", 1e9},  {"GB", 1e9}};
  char* end = nullptr;
  const double number = std::strtod(find(flag)->c_str(), &end);
  const double total = units.contains(end) ? number * units.at(end) : 0;
  if (!(total >= 1 && total <= static_cast<double>(kMaxElements)))
    refuse(flag, "a size, such as 500kB, 64MB or 2GB");
  bytes = static_cast<uint64_t>(total);
}

void FlagReader::seconds(const char* flag, uint32_t& ms) const {
  if (find(flag) == nullptr) return;
  char* end = nullptr;
  const double given = std::strtod(find(flag)->c_str(), &end);
  if (*end != '\0' || !(given > 0)) refuse(flag, "a number of seconds above 0");
  ms = static_cast<uint32_t>(std::min<double>(std::ceil(given * 1000), UINT32_MAX));
}

void FlagReader::refuse(const char* flag, const std::string& wanted) const {
  throw UsageError(flag + (" takes " + wanted) + ", not " + tools::in_quotes(*find(flag)));
}

std::string FlagReader::token() const {
  const std::string* typed = find("--token");
  const std::string* path = find("--token-file");
  if (typed != nullptr && path != nullptr) throw UsageError("give --token or --token-file, not both");
  const char* inherited = std::getenv("FERRULE_TOKEN");
  std::string token = typed != nullptr       ? *typed
                      : path != nullptr      ? read_token_file(*path)
                      : inherited != nullptr ? inherited
                                             : "";
  if (token.empty() && (typed != nullptr || path != nullptr)) throw UsageError("the token is empty");
  if (token.size() > FERRULE_MAX_TOKEN_BYTES) throw UsageError("the token is longer than 256 bytes");
  return token;
}

}  // namespace ferrule::cli
