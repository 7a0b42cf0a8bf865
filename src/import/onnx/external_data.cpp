#include "import/onnx/external_data.h"

#include <algorithm>
#include <system_error>

#include "format/header.h"
#include "ir/error.h"

namespace ferrule::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

fs::path ExternalData::resolve(std::string_view location) const {
  if (model_.empty())
    unsupported("a model given as bytes has no folder to look in: compile it from its path");
  if (location.empty() || location.find('\0') != std::string_view::npos)
    invalid_file("that is no file's name");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.has_root_path()) invalid_file("the path is absolute, but must lie in the model's folder");
  if (*relative.begin() == "..") invalid_file("the path leads outside the model's folder");

  std::error_code error;
  const fs::path folder = fs::canonical(model_.has_parent_path() ? model_.parent_path() : ".", error);
  const fs::path file = error ? fs::path() : fs::canonical(folder / relative, error);
  if (error) {
    throw Error(
        fmt::format("the file is missing ({}): it belongs beside the model", printable(error.message())),
        FERRULE_IO_ERROR);
  }
  // In a hub's cache, the model and its weights are both links into one folder of blobs.
  const bool beside_real_model = file.parent_path() == fs::canonical(model_, error).parent_path();
  if (!lies_in(file, folder) && !beside_real_model) invalid_file("a link leads outside the model's folder");
  return file;
}

SourceFile ExternalData::read(std::string_view location, uint64_t offset, uint64_t length) {
  try {
    auto found = files_.find(location);
    if (found == files_.end()) {
      SourceFile file = SourceFile::map(resolve(location));
      const char* impostor = describe_impostor(file.bytes);
      if (impostor != nullptr && !file.bytes.empty()) invalid_file("{}", impostor);
      found = files_.emplace(location, std::move(file)).first;
    }
    const SourceFile& file = found->second;
    if (offset > file.bytes.size() || length > file.bytes.size() - offset) {
      invalid_file("the file is too short: it has {} bytes, but {} are needed from offset {}",
                   file.bytes.size(), length, offset);
    }
    return {{}, file.bytes.subspan(offset, length), file.owner};
  } catch (const Error& error) {
    throw within("external weights " + in_quotes(location), error);
  }
}

}  // namespace ferrule::onnx
