#include "export/coreml/package.h"

#include <array>

#include "ir/error.h"

namespace ferrule::coreml {
namespace {

namespace fs = std::filesystem;

// The identifiers need to be unique only within a package.
constexpr std::string_view kManifest = R"({
    "fileFormatVersion": "1.0.0",
    "itemInfoEntries": {
        "00000000-0000-4000-8000-000000000001": {
            "author": "com.apple.CoreML",
            "description": "CoreML Model Specification",
            "name": "model.mlmodel",
            "path": "com.apple.CoreML/model.mlmodel"
        },
        "00000000-0000-4000-8000-000000000002": {
            "author": "com.apple.CoreML",
            "description": "CoreML Model Weights",
            "name": "weights",
            "path": "com.apple.CoreML/weights"
        }
    },
    "rootModelIdentifier": "00000000-0000-4000-8000-000000000001"
}
)";

struct StorageHeader {
  uint32_t count = 0;
  uint32_t version = 2;
  std::array<uint64_t, 7> reserved{};
};

struct BlobHeader {
  enum Type : uint32_t { kFloat16 = 1, kFloat32 = 2 };

  uint32_t sentinel = 0xDEADBEEF;
  Type type = kFloat32;
  uint64_t size = 0;
  uint64_t offset = 0;
  std::array<uint64_t, 5> reserved{};
};

[[noreturn]] void cannot_write(const fs::path& path, std::string_view reason) {
  throw Error(fmt::format("{}: cannot write the package: {}", printable(path.string()), reason),
              FERRULE_IO_ERROR);
}

void write_text(const fs::path& path, std::string_view text) {
  AtomicFile file(path);
  file.append(std::as_bytes(std::span(text)));
  file.commit();
}

/// A new folder, which is removed with all that it then holds.
class Workplace {
 public:
  explicit Workplace(const fs::path& parent) {
    for (int attempt = 0; path_.empty() || !fs::create_directory(path_); ++attempt)
      path_ = parent / platform::temporary_name(attempt);
  }
  Workplace(const Workplace&) = delete;
  Workplace& operator=(const Workplace&) = delete;
  ~Workplace() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

void fill_package(const fs::path& folder, const std::string& model, const Weights& weights) {
  const fs::path data = folder / "Data" / "com.apple.CoreML";
  fs::create_directories(data / "weights");
  write_text(folder / "Manifest.json", kManifest);
  write_text(data / "model.mlmodel", model);
  AtomicFile file(data / "weights" / "weight.bin");
  weights.write(file);
  file.commit();
}

}  // namespace

uint64_t Weights::add(ir::Tensor tensor, Element element) {
  const uint64_t size = static_cast<uint64_t>(tensor.count()) * (element == Element::kHalf ? 2 : 4);
  blobs_.push_back({std::move(tensor), element, end_});
  end_ += kUnit + (size + kUnit - 1) / kUnit * kUnit;
  return blobs_.back().offset;
}

void Weights::write(AtomicFile& file) const {
  static_assert(sizeof(StorageHeader) == kUnit && sizeof(BlobHeader) == kUnit);
  const StorageHeader header{.count = static_cast<uint32_t>(blobs_.size())};
  file.append(std::as_bytes(std::span(&header, 1)));
  for (const Blob& blob : blobs_) {
    const std::string bytes = element_bytes(blob.tensor, blob.element);
    const BlobHeader own{.type = blob.element == Element::kHalf ? BlobHeader::kFloat16 : BlobHeader::kFloat32,
                         .size = bytes.size(),
                         .offset = blob.offset + kUnit};
    file.write_at(blob.offset, std::as_bytes(std::span(&own, 1)));
    file.append(std::as_bytes(std::span(bytes)));
  }
}

void write_package(const fs::path& path, const std::string& model, const Weights& weights) {
  try {
    const fs::path target = fs::weakly_canonical(fs::absolute(path));
    const bool replaces = fs::exists(target);
    if (replaces &&
        !(fs::is_directory(target) && (fs::is_empty(target) || fs::exists(target / "Manifest.json"))))
      cannot_write(path, "something that is not a package has that name");
    const Workplace workplace(target.parent_path());
    fill_package(workplace.path() / "new", model, weights);
    // A folder cannot be renamed onto one that has files.
    if (replaces) fs::rename(target, workplace.path() / "old");
    std::error_code error;
    fs::rename(workplace.path() / "new", target, error);
    if (error && replaces) fs::rename(workplace.path() / "old", target);
    if (error) cannot_write(path, error.message());
  } catch (const fs::filesystem_error& error) {
    cannot_write(path, error.code().message());
  }
}

}  // namespace ferrule::coreml
