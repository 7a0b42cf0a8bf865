#include "base/status.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace ferrule {

ferrule_code Status::report(ferrule_status* out) const {
  if (out != nullptr) {
    out->code = code_;
    std::memcpy(out->message, message_, length_ + 1);
  }
  return code_;
}

[[gnu::noinline]] Status& Status::restart(ferrule_code code, const char* text) {
  code_ = code;
  length_ = 0;
  return append(text);
}

[[gnu::noinline]] Status& Status::append(const char* text) { return append(std::string_view(text)); }

Status& Status::append(std::string_view text) {
  size_t count = std::min(text.size(), sizeof(message_) - 1 - length_);
  // A message that is cut short must still be UTF-8.
  while (count > 0 && count < text.size() && (static_cast<uint8_t>(text[count]) & 0xC0) == 0x80) --count;
  std::copy_n(text.data(), count, message_ + length_);
  length_ += count;
  message_[length_] = '\0';
  return *this;
}

Status& Status::append(Printable text) {
  const size_t longest = text.may_shorten ? 300 : sizeof(message_);
  write_printable({text.text.data(), std::min(text.text.size(), longest)},
                  [this](std::string_view piece) { append(piece); });
  return append(text.text.size() > longest ? "..." : "");
}

Status& Status::append(Quoted text) { return append("\"").append(Printable{text.text}).append("\""); }

Status& Status::append(ShapeText shape) {
  if (shape.extents.empty()) append("scalar");
  for (size_t axis = 0; axis < shape.extents.size(); ++axis) add(axis > 0 ? "x" : "", shape.extents[axis]);
  return *this;
}

Status& Status::append_number(uint64_t magnitude, bool negative) {
  char digits[21];
  size_t first = sizeof(digits);
  do {
    digits[--first] = static_cast<char>('0' + magnitude % 10);
    magnitude /= 10;
  } while (magnitude != 0);
  if (negative) digits[--first] = '-';
  return append(std::string_view(digits + first, sizeof(digits) - first));
}

}  // namespace ferrule
