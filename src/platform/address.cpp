#include "platform/address.h"

#include <algorithm>

#include "base/parse_number.h"

namespace ferrule::platform {
namespace {

constexpr uint32_t kDefaultBaud = 115200;

/// Takes `:NUMBER` off the end.
bool take_number(std::string_view& text, uint32_t& number) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return false;
  const std::optional<uint32_t> parsed =
      parse_number<uint32_t>({text.data() + colon + 1, text.size() - colon - 1});
  if (!parsed) return false;
  number = *parsed;
  text.remove_suffix(text.size() - colon);
  return true;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

bool Address::parse(std::string_view text, Status& status) {
  std::string_view rest = text;
  size_t longest = sizeof(name) - 1;
  const char* fault = nullptr;
  if (take_prefix(rest, "unix:")) {
    scheme = Scheme::kUnix;
    longest = longest_socket_path();
  } else if (take_prefix(rest, "tcp:")) {
    scheme = Scheme::kTcp;
    if (!take_number(rest, number) || number > UINT16_MAX) {
      fault = "it must end in a port, from 0 to 65535";
    } else if (rest.ends_with(']') && take_prefix(rest, "[")) {
      rest.remove_suffix(1);
    } else if (rest.find(':') != std::string_view::npos) {
      fault = "an IPv6 host goes in brackets, as in tcp:[::1]:7000";
    }
  } else if (take_prefix(rest, "serial:")) {
    scheme = Scheme::kSerial;
    if (!take_number(rest, number)) number = kDefaultBaud;
    if (!is_standard_baud(number)) fault = "its baud rate is not a standard one, such as 9600 or 115200";
  } else {
    rest = {};
  }
  if (fault == nullptr && rest.empty()) fault = "use unix:PATH, tcp:HOST:PORT or serial:DEVICE[:BAUD]";
  if (fault != nullptr)
    return status.fail(FERRULE_INVALID_ARGUMENT, Quoted{text}, " is not an address: ", fault);
  if (rest.size() > longest) {
    return status.fail(FERRULE_INVALID_ARGUMENT, Quoted{text}, " is not an address: its name is longer than ",
                       longest, " bytes");
  }
  *std::copy(rest.begin(), rest.end(), name) = '\0';
  return true;
}

}  // namespace ferrule::platform
