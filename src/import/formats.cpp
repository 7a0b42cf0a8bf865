#include "import/formats.h"

#include <algorithm>

#include "import/onnx/importer.h"
#include "import/pt2/importer.h"
#include "import/pte/importer.h"

namespace ferrule {
namespace {

constexpr Format kFormats[] = {
    {pt2::recognises, pt2::entries, pt2::open_model},
    {pte::is_program, pte::method_names, pte::open_model},
    {[](std::span<const std::byte>) { return true; }, nullptr,
     [](const SourceFile& file, const Source&, Warn warn) {
       return onnx::open_model(file, std::move(warn));
     }},
};

}  // namespace

const Format& format_of(std::span<const std::byte> bytes) {
  return *std::ranges::find_if(kFormats, [&](const Format& format) { return format.recognises(bytes); });
}

}  // namespace ferrule
