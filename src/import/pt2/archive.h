// The files inside a zip archive. libzip cannot say where an entry's bytes lie, and weights must stay views.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "import/source_file.h"

namespace ferrule::pt2 {

class Archive {
 public:
  static bool is_zip(std::span<const std::byte> bytes);

  Archive() = default;
  /// Reads the directory. Names lose the one folder that they all lie in, if there is such.
  explicit Archive(const SourceFile& zip);

  /// For an archive that is put together in memory.
  void add(const std::string& name, SourceFile contents);

  /// In the order in which they are stored.
  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const { return entries_.contains(name); }
  /// A view of the archive, unless the entry is compressed. Fails if it is missing or damaged.
  const SourceFile& read(const std::string& name);

 private:
  struct Entry {
    SourceFile contents;
    /// Until then `contents` is as it is stored.
    bool is_unpacked = true;
    uint64_t flags = 0;
    uint64_t method = 0;
    uint64_t checksum = 0;
    uint64_t size = 0;
  };

  static void unpack(Entry& entry);

  std::vector<std::string> names_;
  std::map<std::string, Entry> entries_;
};

inline std::string_view text_of(const SourceFile& file) {
  return {reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size()};
}

}  // namespace ferrule::pt2
