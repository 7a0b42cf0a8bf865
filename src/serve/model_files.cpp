#include "serve/model_files.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <new>

#include "base/limits.h"
#include "ferrule/backends.h"
#include "ir/budget.h"
#include "tools/wording.h"
#include "worker/descriptor.h"

namespace ferrule::serve {
namespace {

void add_folder(const std::string& folder, std::vector<ModelFile>& files) {
  std::map<std::string, std::string> by_name;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder)) {
    if (path.filename().string().starts_with('.')) continue;
    if (path.extension() == ".fer") by_name[path.stem()] = path;
    if (path.extension() == ".onnx") by_name.emplace(path.stem(), path);
  }
  if (by_name.empty()) throw Error("the folder " + tools::printable(folder) + " has no .fer or .onnx file");
  for (const auto& [name, path] : by_name) files.push_back({name, path});
}

}  // namespace

std::vector<ModelFile> find_model_files(std::span<const std::string> paths) {
  std::vector<ModelFile> files;
  for (const std::string& path : paths) {
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
      add_folder(path, files);
    } else {
      files.push_back({std::filesystem::path(path).stem(), path});
    }
  }
  return files;
}

Program load_private_copy(const std::string& path) {
  const std::string shown = tools::printable(path);
  std::error_code failure;
  const size_t size = std::filesystem::file_size(path, failure);
  if (failure) throw Error("cannot read " + shown + ": " + failure.message(), FERRULE_IO_ERROR);
  require_within(&ferrule_limits::file_bytes, size, shown + ": the file has {} bytes");
  require_within(&ferrule_limits::memory_bytes, size, shown + ": the file has {} bytes");
  std::ifstream file(path, std::ios::binary);
  if (!file.is_open()) throw worker::system_error("read " + shown);
  const std::shared_ptr<void> copy(operator new (size, std::align_val_t{kAlignment}), [](void* bytes) {
    operator delete (bytes, std::align_val_t{kAlignment});
  });
  file.read(static_cast<char*>(copy.get()), static_cast<std::streamsize>(size));

  ferrule_load_options load{.struct_size = sizeof(load), .weight_check = FERRULE_CHECK_ALL_WEIGHTS};
  load.backends = ferrule_builtin_backends(&load.backend_count);
  try {
    return Program::load_memory(
        {static_cast<const std::byte*>(copy.get()), static_cast<size_t>(file.gcount())}, &load, copy);
  } catch (const Error& error) {
    throw Error(shown + ": " + error.what(), error.code());
  }
}

}  // namespace ferrule::serve
