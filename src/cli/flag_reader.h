// The values of the flags that `worker` and `serve` keep as text.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace ferrule::cli {

/// Reads the flags that were given, and leaves the other values as they are. Throws UsageError.
class FlagReader {
 public:
  explicit FlagReader(const std::map<std::string, std::string>& flags) : flags_(flags) {}

  const std::string* find(const char* flag) const;
  void text(const char* flag, std::string& value) const;
  void address(const char* flag, std::string& value) const;
  void count(const char* flag, int64_t most, size_t& value, int64_t least = 1) const;
  void size(const char* flag, uint64_t& bytes) const;
  void seconds(const char* flag, uint32_t& ms) const;
  /// From --token, --token-file or FERRULE_TOKEN. Empty if there is none.
  std::string token() const;

  [[noreturn]] void refuse(const char* flag, const std::string& wanted) const;

 private:
  const std::map<std::string, std::string>& flags_;
};

}  // namespace ferrule::cli
