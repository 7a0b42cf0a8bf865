#include "compile/atomic_file.h"

#include <system_error>
#include <utility>

#include "ir/budget.h"
#include "ir/error.h"

namespace ferrule {

template <class Action>
void AtomicFile::naming_file(Action action) {
  throw_if_cancelled();
  try {
    action();
  } catch (const std::system_error& error) {
    throw Error(
        fmt::format("{}: cannot write the file: {}", printable(path_.string()), error.code().message()),
        FERRULE_IO_ERROR);
  }
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  naming_file([&] { file_.open(path_); });
}

void AtomicFile::append(std::span<const std::byte> bytes) {
  naming_file([&] { file_.append(bytes); });
}

void AtomicFile::write_at(uint64_t offset, std::span<const std::byte> bytes) {
  naming_file([&] { file_.seek(offset); });
  append(bytes);
}

void AtomicFile::commit() {
  naming_file([&] { file_.commit(); });
}

}  // namespace ferrule
