// What the name of an input or an output says of whether it is state.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ferrule::tools {

struct PortName {
  explicit PortName(std::string_view name);

  /// Its words in lower case, without those that tell an input from an output: h_in and hn both have "h".
  std::vector<std::string> stem;
  std::vector<std::string> numbers;
  /// It has a word such as cache, hidden or past.
  bool names_state = false;
  /// It has a word such as audio, image or mask.
  bool names_signal = false;
  /// An exporter made it up, as with input_3.
  bool is_anonymous = false;
};

}  // namespace ferrule::tools
