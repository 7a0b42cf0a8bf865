#include <cerrno>
#include <csignal>
#include <cstring>
#include <iostream>
#include <new>

#include "cli/verbs.h"
#include "tools/wording.h"

namespace {

int fail(int status, const std::string& message) {
  std::cerr << "error: " << message << '\n';
  return status;
}

}  // namespace

int main(int count, char** arguments) {
  // A file past the size limit is then an error that can be reported, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    if (const auto request = ferrule::cli::parse_arguments(count, arguments)) ferrule::cli::perform(*request);
  } catch (const ferrule::cli::UsageError& error) {
    return fail(2, error.what());
  } catch (const ferrule::Error& error) {
    return fail(1, error.what());
  } catch (const std::bad_alloc&) {
    return fail(1, "not enough memory");
  } catch (const std::exception& error) {
    return fail(1, ferrule::tools::printable(error.what()));
  }
  return std::cout.flush() ? 0 : fail(1, std::string("cannot write the results: ") + std::strerror(errno));
}
