// A .pt2 archive, through the whole compiler, and then run. So that changes can keep the JSON whole, an input
// may also be an object of the archive's entries: each is JSON, a text, or a number of bytes.
#include "support/json.h"
#include "support/mutators.h"
#include "support/trial.h"

using namespace ferrule;

namespace {

void put(std::string& to, size_t number, int bytes) {
  for (int i = 0; i < bytes; ++i) to += static_cast<char>(i < 8 ? number >> 8 * i : 0);
}

/// Stored, and with no checksums, as torch may write it.
std::string zipped(const fuzz::Json& entries) {
  constexpr size_t kMostBytes = 1 << 16;
  std::string body;
  std::string directory;
  for (const auto& [key, entry] : entries.items()) {
    const std::string name = "archive/" + key;
    const std::string contents = entry.is_string() ? entry.get<std::string>()
                                 : entry.is_number_unsigned()
                                     ? std::string(entry.get<size_t>() % kMostBytes, '\0')
                                     : entry.dump();
    std::string common(14, '\0');
    put(common, contents.size(), 4);
    put(common, contents.size(), 4);
    put(common, name.size(), 4);
    directory.append("PK\1\2..").append(common).append(10, '\0');
    put(directory, body.size(), 4);
    directory += name;
    body.append("PK\3\4").append(common).append(name).append(contents);
  }
  std::string end = "PK\5\6";
  put(end, 0, 4);
  put(end, entries.size(), 2);
  put(end, entries.size(), 2);
  put(end, directory.size(), 4);
  put(end, body.size(), 6);
  return body + directory + end;
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return fuzz::mutate_json(data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // Writing JSON recurses.
  constexpr int kDeepest = 500;
  const auto is_shallow = [](int depth, auto /*event*/, auto& /*value*/) { return depth < kDeepest; };
  const auto entries = fuzz::Json::parse(data, data + size, is_shallow, false);
  const std::string archive = entries.is_object() ? zipped(entries) : std::string(data, data + size);
  fuzz::compile_and_exercise(std::as_bytes(std::span(archive)));
  return 0;
}
