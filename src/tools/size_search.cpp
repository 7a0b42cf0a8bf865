#include "tools/size_search.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/checked.h"

namespace ferrule::tools {
namespace {

/// Lengths that models of text, sound and pictures are commonly made for.
constexpr int64_t kLengths[] = {128, 512, 576, 256, 224, 288, 320, 640, 384, 480, 1024, 64,   48,
                                32,  16,  12,  10,  8,   6,   5,   4,   3,   2,   4096, 16000};
constexpr int64_t kImageSide = 224;

class Search {
 public:
  Search(std::span<const OpenSize> sizes, bool are_images,
         const std::function<bool(std::span<const int64_t>)>& stop)
      : sizes_(sizes), stop_(stop) {
    if (are_images) lengths_.push_back(kImageSide);
    lengths_.insert(lengths_.end(), std::begin(kLengths), std::end(kLengths));
  }

  /// Every size but the batch is alike, except that size `odd` is `odd_value`.
  bool alike(size_t odd = SIZE_MAX, int64_t odd_value = 0) {
    return std::ranges::any_of(lengths_, [&](int64_t length) {
      return offer([&](size_t i) { return i == odd ? odd_value : sizes_[i].is_batch ? 1 : length; });
    });
  }

  bool one_differs(int64_t value) {
    for (size_t odd = sizes_.size(); odd-- > 0;) {
      if (alike(odd, value)) return true;
    }
    return false;
  }

  /// Models often leave a batch axis unnamed where it does not lead, as in a recurrent state.
  bool only_one_is_long() {
    for (size_t odd = 0; odd < sizes_.size(); ++odd) {
      for (const int64_t length : lengths_) {
        if (!sizes_[odd].is_batch && offer([&](size_t i) { return i == odd ? length : 1; })) return true;
      }
    }
    return false;
  }

  bool all_are(int64_t value) {
    return offer([&](size_t) { return value; });
  }

 private:
  bool offer(const std::function<int64_t(size_t)>& wanted) {
    std::vector<int64_t> values;
    for (const OpenSize& size : sizes_) {
      values.push_back(
          std::max(size.min, std::min(wanted(values.size()), size.max < 0 ? kInt64Max : size.max)));
    }
    return offered_.insert(values).second && stop_(values);
  }

  std::span<const OpenSize> sizes_;
  const std::function<bool(std::span<const int64_t>)>& stop_;
  std::vector<int64_t> lengths_;
  std::set<std::vector<int64_t>> offered_;
};

}  // namespace

void search_sizes(std::span<const OpenSize> sizes, bool are_images,
                  const std::function<bool(std::span<const int64_t>)>& stop) {
  Search search(sizes, are_images, stop);
  if (search.alike() || search.only_one_is_long() || search.one_differs(1) || search.all_are(1)) return;
  for (const int64_t length : kLengths) {
    if (search.all_are(length)) return;
  }
  for (const int64_t length : kLengths) {
    if (search.one_differs(length)) return;
  }
}

}  // namespace ferrule::tools
