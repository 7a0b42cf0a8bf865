#pragma once

#include <memory>
#include <string>
#include <vector>

#include "import/source_file.h"
#include "import/source_model.h"

namespace ferrule {

struct Format {
  /// By its first bytes alone.
  bool (*recognises)(std::span<const std::byte> bytes);
  /// The names of a file's methods, the main one first. Null, or none, where a method is named after its
  /// file.
  std::vector<std::string> (*entries)(const SourceFile& file);
  /// The one that `source.entry` names.
  std::unique_ptr<SourceModel> (*open)(const SourceFile& file, const Source& source, Warn warn);
};

/// ONNX has no mark of its own, and so takes all that no other format does.
const Format& format_of(std::span<const std::byte> bytes);

}  // namespace ferrule
