#include "tools/port_names.h"

#include <algorithm>
#include <cctype>

namespace ferrule::tools {
namespace {

// Each word stands between spaces.
constexpr std::string_view kStateWords =
    " h c hx cx hs cs hid hidden cell state states cache caches cached kv mem mems memory carry history hist "
    "buffer buf lstm gru rnn recurrent ";
constexpr std::string_view kEarlierWords = " past prev previous old init initial ";
constexpr std::string_view kDirectionWords =
    " in i input inputs out o output outputs n new next present updated final last cur current ";
constexpr std::string_view kSignalWords =
    " x y data signal audio wav wave waveform pcm samples speech mic ref mix left right sidechain spec mel "
    "feat feats features frame frames image images img rgb depth video mask ids tokens len lens length "
    "lengths ";
constexpr std::string_view kExporterWords = " x arg args serving default onnx placeholder tensor unknown ";

bool is_among(std::string_view list, const std::string& word) {
  return list.find(' ' + word + ' ') != std::string_view::npos;
}

enum class Letter { kNone, kDigit, kLower, kUpper };

Letter kind_of(char c) {
  const auto byte = static_cast<unsigned char>(c);
  if (std::isdigit(byte) != 0) return Letter::kDigit;
  if (std::isupper(byte) != 0) return Letter::kUpper;
  return std::islower(byte) != 0 || byte >= 0x80 ? Letter::kLower : Letter::kNone;
}

/// Cuts at punctuation, around numbers, and before a capital.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  Letter before = Letter::kNone;
  for (const char c : name) {
    const Letter kind = kind_of(c);
    if (kind != Letter::kNone) {
      if (kind != before && !(before == Letter::kUpper && kind == Letter::kLower)) words.emplace_back();
      words.back() += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    }
    before = kind;
  }
  return words;
}

/// As in hout and cn.
std::string without_direction(const std::string& word) {
  for (const std::string_view ending : {"out", "in", "n", "o", "i", "x"}) {
    const std::string front = word.substr(0, word.size() - std::min(word.size(), ending.size()));
    if (word.ends_with(ending) && is_among(kStateWords, front)) return front;
  }
  return word;
}

}  // namespace

PortName::PortName(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  const auto has_pair = [&](size_t at, std::string_view first, std::string_view second) {
    return at + 1 < words.size() && words[at] == first && words[at + 1].starts_with(second);
  };
  for (size_t i = 0; i < words.size(); ++i) {
    // past_key_values.0.key goes with present.0.key.
    if (has_pair(i, "key", "value")) {
      ++i;
      continue;
    }
    // A transformer's hidden states are its activations.
    if (has_pair(i, "hidden", "states")) {
      stem.insert(stem.end(), {words[i], words[i + 1]});
      ++i;
      continue;
    }
    const std::string word = without_direction(words[i]);
    names_state |= is_among(kStateWords, word) || is_among(kEarlierWords, word);
    names_signal |= is_among(kSignalWords, word);
    if (kind_of(word[0]) == Letter::kDigit) {
      numbers.push_back(word);
    } else if (!is_among(kDirectionWords, word) && !is_among(kEarlierWords, word)) {
      stem.push_back(word);
    }
  }
  is_anonymous = name.starts_with("onnx::") || std::ranges::all_of(stem, [](const std::string& word) {
                   return is_among(kExporterWords, word);
                 });
}

}  // namespace ferrule::tools
