#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string_view>

#include "import/source_file.h"

namespace ferrule::onnx {

/// The files beside a model that hold its weights. A model may come from anyone, so it can name no others.
class ExternalData {
 public:
  /// `model` is empty for a model that was given as bytes.
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  /// `length` bytes from `offset` of the file at `location`.
  SourceFile read(std::string_view location, uint64_t offset, uint64_t length);

 private:
  std::filesystem::path resolve(std::string_view location) const;

  std::filesystem::path model_;
  std::map<std::string_view, SourceFile> files_;
};

}  // namespace ferrule::onnx
