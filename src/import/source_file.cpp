#include "import/source_file.h"

#include <string_view>

#include "ferrule/error.hpp"
#include "format/header.h"
#include "import/source_pages.h"
#include "ir/budget.h"
#include "ir/status_error.h"

namespace ferrule {
namespace {

struct Magic {
  size_t offset;
  std::string_view bytes;
  const char* description;
};

constexpr const char* kPickle =
    "this is a Python pickle, such as torch.save once wrote, which Ferrule never loads: export the model "
    "with torch.export.save, or to ONNX";

constexpr Magic kForeignFiles[] = {
    {0, "PK\x03\x04", "this is a zip archive, such as a .pt2 file, not an ONNX model"},
    {0, "\x80\x02", kPickle},
    {0, "\x80\x03", kPickle},
    {0, "\x80\x04", kPickle},
    {0, "\x80\x05", kPickle},
    {0, "\x1f\x8b", "this is a gzip archive, not an ONNX model: unpack it first"},
    {0, "\x89HDF", "this is an HDF5 file, such as a Keras model: export the model to ONNX first"},
    {0, "\x93NUMPY", "this is a NumPy array, not an ONNX model"},
    {0, "GGUF", "this is a GGUF file, not an ONNX model"},
    {4, "TFL3", "this is a TensorFlow Lite model: convert it to ONNX first"},
    {4, "ORTM", "this is in ONNX Runtime's own format: use the .onnx file that it was made from"},
    {4, "ET12", "this is an ExecuTorch program, not an ONNX model"},
    {4, "FT01", "this is a .ptd file, which holds an ExecuTorch program's weights: give the .pte file"},
    {8, "{\"",
     "this is a safetensors file, which holds weights but no graph: export the model to ONNX first"},
};

}  // namespace

void admit_source(uint64_t bytes) {
  require_within(&ferrule_limits::file_bytes, bytes, "the file has {} bytes");
  allow_folding_for(bytes);
}

SourceFile SourceFile::map(const std::filesystem::path& path) {
  const auto mapping = std::make_shared<platform::Mapping>();
  Status status;
  if (!mapping->open(path.string().c_str(), status)) throw to_error(status);
  admit_source(mapping->bytes().size());
  track_source_pages(mapping);
  return {path, mapping->bytes(), mapping};
}

const char* describe_foreign_file(std::span<const std::byte> bytes) {
  if (const char* impostor = describe_impostor(bytes)) return impostor;
  if (has_magic(bytes)) return "this is a compiled program already: load it, or compile its source model";
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  for (const Magic& magic : kForeignFiles) {
    if (text.size() > magic.offset && text.substr(magic.offset).starts_with(magic.bytes)) {
      return magic.description;
    }
  }
  return nullptr;
}

}  // namespace ferrule
