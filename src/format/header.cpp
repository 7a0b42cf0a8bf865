#include "format/header.h"

#include <algorithm>
#include <string_view>

#define XXH_INLINE_ALL
#define XXH_NO_STREAM
#include <xxhash.h>

namespace ferrule {
namespace {

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool starts_in_any_case(std::string_view text, std::string_view lower) {
  return text.size() >= lower.size() &&
         std::equal(lower.begin(), lower.end(), text.begin(), [](char want, char got) {
           return want == (got >= 'A' && got <= 'Z' ? got - 'A' + 'a' : got);
         });
}

}  // namespace

uint64_t checksum(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

bool has_magic(std::span<const std::byte> file) {
  return as_text(file).starts_with({kMagic.data(), kMagic.size()});
}

const char* describe_impostor(std::span<const std::byte> file) {
  if (file.empty()) return "the file is empty";
  std::string_view text = as_text(file);
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (text.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer, not the model itself: run `git lfs pull` to fetch the model";
  }
  for (const std::string_view opening : {"<!doctype", "<html", "<head", "<body", "<?xml", "<!--"}) {
    if (starts_in_any_case(text, opening)) {
      return "this is an HTML page, not a model: download the raw file, not the page that shows it";
    }
  }
  return nullptr;
}

}  // namespace ferrule
