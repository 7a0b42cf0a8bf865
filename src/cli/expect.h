// Verifies a program against what `check --record` saved. python/ferrule/_record.py writes that file.
#pragma once

#include <map>
#include <string>

#include "tools/array.h"

namespace ferrule::cli {

struct Verdict {
  bool has_passed;
  /// A line for each output and state, and a conclusion.
  std::string text;
};

class Record {
 public:
  /// Errors name the file.
  static Record read(const std::string& path);

  std::string method() const;
  /// A negative `tolerance` takes the record's own.
  Verdict replay(Instance& instance, double tolerance) const;

 private:
  /// Null if it is absent.
  const tools::Array* find(const std::string& key) const;
  const tools::Array& at(const std::string& key) const;
  double number(const std::string& key) const;
  /// Refuses an array that the program has no use for, which would otherwise go unchecked.
  void require_same_ports(const Instance& instance, int64_t calls) const;

  std::string shown_path_;
  std::map<std::string, tools::Array> arrays_;
};

}  // namespace ferrule::cli
