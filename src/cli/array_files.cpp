#include "cli/array_files.h"

#include <zip.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <set>

#include "cli/npy.h"
#include "compile/atomic_file.h"
#include "ir/budget.h"
#include "ir/error.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

using Bytes = std::vector<std::byte>;
using tools::NamedArray;

constexpr size_t kChunkBytes = size_t{1} << 20;
constexpr std::string_view kMemberSuffix = ".npy";
/// 2 January 1980, about the earliest that a zip can hold: equal outputs then give equal files.
constexpr time_t kMemberTime = 315662400;

/// Sizes that a file declares are not trusted: memory grows only as data arrives.
Bytes read_all(const std::function<size_t(std::byte*, size_t)>& read) {
  Bytes bytes;
  for (size_t got = 1; got > 0;) {
    const size_t had = bytes.size();
    require_within(&ferrule_limits::file_bytes, had, "it has at least {} bytes");
    require_within(&ferrule_limits::memory_bytes, had, "it has at least {} bytes");
    bytes.resize(had + kChunkBytes);
    got = read(&bytes[had], kChunkBytes);
    bytes.resize(had + got);
  }
  return bytes;
}

Bytes read_file(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw Error(std::strerror(errno), FERRULE_IO_ERROR);
  return read_all([&](std::byte* to, size_t count) {
    const size_t got = std::fread(to, 1, count, file.get());
    if (std::ferror(file.get()) != 0) throw Error(std::strerror(errno), FERRULE_IO_ERROR);
    return got;
  });
}

template <class Work>
auto naming(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw within(place, error);
  }
}

/// An archive in memory.
class Archive {
 public:
  Archive(std::span<const std::byte> bytes, int flags)
      : source_(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free) {
    if (!source_) throw std::bad_alloc();
    zip_error_t error;
    zip_error_init(&error);
    zip_.reset(zip_open_from_source(source_.get(), flags, &error));
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    if (!zip_) throw Error("the archive is cut off or damaged: " + reason, FERRULE_INVALID_FILE);
    zip_source_keep(source_.get());
  }

  size_t count() const { return static_cast<size_t>(zip_get_num_entries(zip_.get(), 0)); }

  std::string name(size_t index) const {
    const char* name = zip_get_name(zip_.get(), index, ZIP_FL_ENC_RAW);
    require(name != nullptr);
    return name;
  }

  /// The member's checksum is verified as its end is read.
  Bytes read(size_t index) const {
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(zip_.get(), index, 0),
                                                                 zip_fclose);
    require(file != nullptr);
    return read_all([&](std::byte* to, size_t count) {
      const zip_int64_t got = zip_fread(file.get(), to, count);
      if (got < 0)
        throw Error(std::string("it is damaged: ") + zip_file_strerror(file.get()), FERRULE_INVALID_FILE);
      return static_cast<size_t>(got);
    });
  }

  void add(const std::string& name, Bytes bytes) {
    const Bytes& kept = members_.emplace_back(std::move(bytes));
    zip_source_t* member = zip_source_buffer(zip_.get(), kept.data(), kept.size(), 0);
    require(member != nullptr);
    const zip_int64_t index = zip_file_add(zip_.get(), name.c_str(), member, ZIP_FL_ENC_GUESS);
    if (index < 0) zip_source_free(member);
    require(index >= 0 && zip_set_file_compression(zip_.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_mtime(zip_.get(), index, kMemberTime, 0) == 0);
  }

  Bytes finish() {
    require(zip_close(zip_.get()) == 0);
    std::ignore = zip_.release();
    if (zip_source_open(source_.get()) != 0) throw Error("there are no arrays to write");
    Bytes bytes = read_all([&](std::byte* to, size_t count) {
      const zip_int64_t got = zip_source_read(source_.get(), to, count);
      if (got < 0) throw std::bad_alloc();
      return static_cast<size_t>(got);
    });
    zip_source_close(source_.get());
    return bytes;
  }

 private:
  void require(bool succeeded) const {
    if (!succeeded) throw Error(zip_strerror(zip_.get()), FERRULE_INVALID_FILE);
  }

  std::vector<Bytes> members_;
  std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> source_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_{nullptr, zip_discard};
};

std::vector<NamedArray> decode_npz(const Bytes& file) {
  const Archive archive(file, ZIP_RDONLY);
  std::vector<NamedArray> arrays;
  for (size_t i = 0; i < archive.count(); ++i) {
    std::string name = archive.name(i);
    if (name.ends_with(kMemberSuffix)) name.resize(name.size() - kMemberSuffix.size());
    arrays.push_back(
        {name, naming("array " + tools::in_quotes(name), [&] { return decode_npy(archive.read(i)); })});
  }
  if (arrays.empty()) throw Error("it holds no arrays", FERRULE_INVALID_FILE);
  return arrays;
}

Bytes encode_npz(const std::vector<NamedArray>& arrays) {
  Archive archive({}, ZIP_TRUNCATE);
  // A model may list one value among its outputs twice.
  std::set<std::string> names;
  for (const auto& [name, array] : arrays) {
    if (names.insert(name).second) archive.add(name + std::string(kMemberSuffix), encode_npy(array));
  }
  return archive.finish();
}

}  // namespace

tools::Array read_npy(const std::string& path) {
  return naming(tools::printable(path), [&] { return decode_npy(read_file(path)); });
}

std::vector<NamedArray> read_arrays(const std::string& path) {
  return naming(tools::printable(path), [&] {
    const Bytes file = read_file(path);
    if (file.size() >= 2 && std::memcmp(file.data(), "PK", 2) == 0) return decode_npz(file);
    return std::vector<NamedArray>{{"", decode_npy(file)}};
  });
}

void write_arrays(const std::string& path, const std::vector<NamedArray>& arrays) {
  const Bytes bytes = naming(tools::printable(path), [&] {
    if (!path.ends_with(kMemberSuffix)) return encode_npz(arrays);
    if (arrays.size() == 1) return encode_npy(arrays[0].array);
    throw Error("a .npy holds one array, but there are " + std::to_string(arrays.size()) + ": write a .npz");
  });
  AtomicFile file(path);
  file.append(bytes);
  file.commit();
}

}  // namespace ferrule::cli
