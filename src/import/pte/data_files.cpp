#include "import/pte/data_files.h"

#include <algorithm>

#include "executorch/data_generated.h"
#include "executorch/headers.h"

namespace ferrule::pte {

DataFiles::DataFiles(std::filesystem::path model, const std::vector<std::filesystem::path>& given)
    : model_(std::move(model)), are_given_(!given.empty()) {
  for (const std::filesystem::path& path : given) read(path);
}

void DataFiles::read(const std::filesystem::path& path) {
  try {
    const SourceFile file = SourceFile::map(path);
    const Bytes whole{file.bytes, file.owner};
    if (!whole.has_text(kIdentifierOffset, data::DataIdentifier()) ||
        !whole.has_text(kHeaderOffset, DataHeader::kMagic))
      invalid_file("this is not a .ptd file of ExecuTorch's weights");
    const auto header = whole.header<DataHeader>(kHeaderOffset);
    const Bytes index = whole.part(header.flatbuffer_offset, header.flatbuffer_bytes, "the index");
    Bytes flatbuffer = whole.part(0, header.flatbuffer_offset + index.span.size(), "the index");
    const data::Data& root = *verified_root<data::Data>(flatbuffer, "the index");
    if (root.version() != 0)
      unsupported("its schema has version {}, and only 0 is supported", root.version());
    for (size_t i = 0; i < count_of(root.entries()); ++i) {
      const data::Entry& entry = table_at(root.entries(), i, "entry");
      const data::Segment& segment = table_at(root.segments(), entry.segment(), "segment");
      NamedBytes named{
          whole.from(header.segment_base, "the data").part(segment.offset(), segment.size(), "a segment"),
          std::nullopt, path};
      if (entry.layout() != nullptr) named.scalar_type = entry.layout()->scalar_type();
      entries_.emplace(text_of(entry.key()), std::move(named));
    }
    files_.push_back(path);
  } catch (const Error& error) {
    throw within(printable(path.string()), error);
  }
}

void DataFiles::read_folder() {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  std::filesystem::directory_iterator each(model_.has_parent_path() ? model_.parent_path() : ".", error);
  for (; !error && each != std::filesystem::directory_iterator(); each.increment(error)) {
    if (std::error_code ignored; each->path().extension() == ".ptd" && each->is_regular_file(ignored))
      paths.push_back(each->path());
  }
  std::ranges::sort(paths);
  for (const std::filesystem::path& path : paths) read(path);
}

NamedBytes DataFiles::find(const std::string& key) {
  if (files_.empty() && !model_.empty()) read_folder();
  const auto [first, last] = entries_.equal_range(key);
  if (first == last) {
    std::string where = model_.empty() ? "none was given" : "the model's folder has none";
    for (size_t i = 0; i < files_.size(); ++i)
      where = (i == 0 ? "they are not in " : where + ", ") + printable(files_[i].string());
    invalid_file("the weights {} are in a .ptd file, but {}: name it with --weights", in_quotes(key), where);
  }
  for (auto each = first; each != last && !are_given_; ++each) {
    if (each->second.file.stem() == model_.stem()) return each->second;
  }
  for (auto each = std::next(first); each != last; ++each) {
    if (std::ranges::equal(each->second.bytes.span, first->second.bytes.span)) continue;
    invalid_file("{} and {} hold different weights {}: name only the right files with --weights",
                 printable(first->second.file.string()), printable(each->second.file.string()),
                 in_quotes(key));
  }
  return first->second;
}

}  // namespace ferrule::pte
