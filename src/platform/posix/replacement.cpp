#include "platform/replacement.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace ferrule::platform {
namespace {

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

std::string path_of_descriptor(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

/// A file that vanishes with the process, however that ends. Negative where the system has none.
int open_nameless([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  const int descriptor =
      ::open(folder.empty() ? "." : folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (descriptor < 0 || access(path_of_descriptor(descriptor).c_str(), F_OK) == 0) return descriptor;
  close(descriptor);
#endif
  return -1;
}

/// The first name beside `target` that `claim` does not find taken.
template <class Claim>
std::filesystem::path claim_name(const std::filesystem::path& target, Claim claim) {
  for (int attempt = 0;; ++attempt) {
    std::filesystem::path name = target.parent_path() / temporary_name(attempt);
    if (claim(name.c_str())) return name;
    if (errno != EEXIST) throw_errno();
  }
}

}  // namespace

std::filesystem::path temporary_name(int attempt) {
  return ".ferrule-" + std::to_string(getpid()) + "-" + std::to_string(attempt) + ".tmp";
}

void Replacement::open(const std::filesystem::path& path) {
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) throw_errno();
    return;
  }
  std::error_code error;
  target_ = std::filesystem::weakly_canonical(path, error);
  if (error) target_ = path;
  descriptor_ = open_nameless(target_.parent_path());
  if (descriptor_ < 0) {
    temporary_ = claim_name(target_, [&](const char* name) {
      descriptor_ = ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      return descriptor_ >= 0;
    });
  }
  if (exists) fchmod(descriptor_, old.st_mode & 0777);
}

Replacement::~Replacement() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void Replacement::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw_errno();
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
}

void Replacement::seek(uint64_t offset) {
  if (lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) throw_errno();
}

void Replacement::commit() {
  const int descriptor = descriptor_;
  // Some file systems report a full disk only now.
  if (!target_.empty() && fsync(descriptor) != 0 && errno != EINVAL) throw_errno();
  if (!target_.empty() && temporary_.empty()) {
    temporary_ = claim_name(target_, [&](const char* name) {
      return linkat(AT_FDCWD, path_of_descriptor(descriptor).c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  descriptor_ = -1;
  if (close(descriptor) != 0) throw_errno();
  if (!target_.empty() && rename(temporary_.c_str(), target_.c_str()) != 0) throw_errno();
  temporary_.clear();
}

}  // namespace ferrule::platform
