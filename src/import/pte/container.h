// A .pte file: its verified FlatBuffer, and the bytes that this refers to.
#pragma once

#include "executorch/program_generated.h"
#include "import/pte/data_files.h"

namespace ferrule::pte {

class Container {
 public:
  Container(const SourceFile& file, const std::vector<std::filesystem::path>& weights);

  size_t method_count() const { return count_of(root_->methods()); }
  const fb::Method& method(size_t index) const { return table_at(root_->methods(), index, "method"); }

  /// What a constant, or a tensor with an initial value, starts with. More may follow it.
  Bytes bytes_of(const fb::Tensor& tensor);
  Bytes blob_of(const fb::Delegate& delegate) const;
  /// From this file, or else from a .ptd file.
  Bytes named(const std::string& key);
  /// Named data of this file alone. Empty if it has none with that key.
  std::string text_named(const std::string& key) const;

 private:
  Bytes segment(uint32_t index) const;
  Bytes at_offset(const fb::Offsets& offsets, uint32_t index) const;

  Bytes flatbuffer_;
  Bytes segments_;
  const fb::Program* root_ = nullptr;
  std::map<std::string, uint32_t> named_segments_;
  DataFiles data_files_;
};

bool is_external(const fb::Tensor& tensor);
/// At its largest shape.
uint64_t byte_count(const fb::Tensor& tensor);

}  // namespace ferrule::pte
