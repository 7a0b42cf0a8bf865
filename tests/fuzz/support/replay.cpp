// Stands in for libFuzzer: runs the target once on each file that is named.
#include <fstream>
#include <iostream>
#include <iterator>
#include <vector>

#include "support/mutators.h"

size_t LLVMFuzzerMutate(uint8_t* /*data*/, size_t size, size_t /*room*/) { return size; }

int main(int count, char** paths) {
  for (int i = 1; i < count; ++i) {
    std::ifstream file(paths[i], std::ios::binary);
    if (!file) return std::cerr << "cannot read " << paths[i] << '\n', 1;
    const std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    std::cout << paths[i] << std::endl;
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
  return 0;
}
