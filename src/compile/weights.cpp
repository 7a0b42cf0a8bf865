#include "compile/weights.h"

namespace ferrule {

Digest recipe_of(const ir::Tensor& source, const std::vector<int64_t>& steps) {
  std::vector<uint64_t> words{reinterpret_cast<uintptr_t>(source.data()),
                              static_cast<uint64_t>(source.dtype()), source.shape().size()};
  for (const auto* numbers : {&source.shape(), &source.strides(), &steps})
    words.insert(words.end(), numbers->begin(), numbers->end());
  return Digest::of(words);
}

}  // namespace ferrule
