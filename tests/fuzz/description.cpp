// A description, and the keywords that are made of it for Python.
#include "options/description.h"

#include <unistd.h>

#include <fstream>

#include "support/mutators.h"
#include "support/trial.h"

using namespace ferrule;

namespace {

/// With nothing else in it for a description to name.
struct Folder {
  Folder() { std::filesystem::create_directory(path); }
  ~Folder() { std::filesystem::remove_all(path); }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("description-" + std::to_string(getpid()));
};

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return fuzz::mutate_json(data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Folder folder;
  const std::string text(data, data + size);
  // It may name files, which must stay inside the folder.
  if (text.find_first_of("/\\") != std::string::npos && text.find("constants") != std::string::npos) return 0;
  // Some file systems flush a file that was truncated.
  std::filesystem::remove(folder.path / "model.json");
  std::ofstream(folder.path / "model.json", std::ios::binary) << text;
  try {
    keywords_json(read_description(folder.path / "model.json"));
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
