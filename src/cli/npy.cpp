#include "cli/npy.h"

#include <algorithm>
#include <string>

#include "base/limits.h"
#include "options/npy_reader.h"

namespace ferrule::cli {

tools::Array decode_npy(std::span<const std::byte> file) {
  ConstantInput array = parse_npy(file);
  return {array.dtype, std::move(array.shape), std::move(array.bytes)};
}

std::vector<std::byte> encode_npy(const tools::Array& array) {
  std::string text = ferrule_dtype_size(array.dtype) == 1 ? "{'descr': '|" : "{'descr': '<";
  text += npy_type_code(array.dtype);
  text += "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : array.shape) text += std::to_string(size) + ", ";
  text += ")}";
  const size_t unpadded = kNpyMagic.size() + 4 + text.size() + 1;
  text += std::string((kAlignment - unpadded % kAlignment) % kAlignment, ' ') + '\n';
  text.insert(0, std::string(kNpyMagic) +
                     std::string{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)});

  std::vector<std::byte> file(text.size() + array.bytes.size());
  std::ranges::copy(array.bytes, std::ranges::copy(std::as_bytes(std::span(text)), file.begin()).out);
  return file;
}

}  // namespace ferrule::cli
