#include "import/pt2/archive.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <climits>

#include "import/source_pages.h"
#include "ir/budget.h"
#include "ir/error.h"

namespace ferrule::pt2 {
namespace {

using Bytes = std::span<const std::byte>;

constexpr uint64_t kLocalHeader = 0x04034b50;
constexpr uint64_t kDirectoryHeader = 0x02014b50;
constexpr uint64_t kEndRecord = 0x06054b50;
constexpr uint64_t kWideEndRecord = 0x06064b50;
constexpr uint64_t kWideLocator = 0x07064b50;
constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;

Bytes part_of(Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset)
    invalid_file("the zip archive is damaged: one of its parts lies outside it");
  return bytes.subspan(offset, size);
}

uint64_t field_at(Bytes bytes, uint64_t offset, size_t width) {
  const Bytes field = part_of(bytes, offset, width);
  uint64_t number = 0;
  for (size_t i = width; i-- > 0;) number = number << 8 | std::to_integer<uint64_t>(field[i]);
  return number;
}

void require_mark(Bytes bytes, uint64_t offset, uint64_t mark) {
  if (field_at(bytes, offset, 4) != mark) invalid_file("the zip archive is damaged: a header is missing");
}

Bytes directory_of(Bytes zip) {
  constexpr size_t kEndSize = 22;
  constexpr size_t kLocatorSize = 20;
  for (size_t comment = 0; comment <= UINT16_MAX && comment + kEndSize <= zip.size(); ++comment) {
    const size_t end = zip.size() - kEndSize - comment;
    if (field_at(zip, end, 4) != kEndRecord || field_at(zip, end + 20, 2) > comment) continue;
    if (end < kLocatorSize || field_at(zip, end - kLocatorSize, 4) != kWideLocator)
      return part_of(zip, field_at(zip, end + 16, 4), field_at(zip, end + 12, 4));
    const Bytes wide = part_of(zip, field_at(zip, end - kLocatorSize + 8, 8), 56);
    require_mark(wide, 0, kWideEndRecord);
    return part_of(zip, field_at(wide, 48, 8), field_at(wide, 40, 8));
  }
  invalid_file("the zip archive has no directory at its end: it is cut short, or still being written");
}

/// ZIP64 keeps the numbers that do not fit 32 bits in an extra field, in the order of `numbers`.
void widen(Bytes extras, std::initializer_list<uint64_t*> numbers) {
  for (size_t at = 0; at + 4 <= extras.size(); at += 4 + field_at(extras, at + 2, 2)) {
    if (field_at(extras, at, 2) != 1) continue;
    const Bytes wide = part_of(extras, at + 4, field_at(extras, at + 2, 2));
    size_t used = 0;
    for (uint64_t* number : numbers) {
      if (*number == UINT32_MAX) *number = field_at(wide, 8 * used++, 8);
    }
    return;
  }
}

/// Memory grows with what really comes out, and not with the size that the directory claims.
SourceFile inflated(Bytes packed, uint64_t size) {
  require_within(&ferrule_limits::file_bytes, size, "it unpacks to {} bytes");
  charge_folding(size);
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  constexpr uint64_t kPiece = 1 << 20;
  const auto plain = std::make_shared<std::vector<std::byte>>();
  int status = Z_OK;
  while (status == Z_OK && plain->size() <= size) {
    throw_if_cancelled();
    const size_t done = plain->size();
    const auto offered = static_cast<uInt>(std::min<uint64_t>(packed.size(), UINT_MAX));
    plain->resize(done + std::min(size - done, kPiece) + 1);
    stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(plain->data() + done);
    stream.avail_out = static_cast<uInt>(plain->size() - done);
    status = inflate(&stream, Z_NO_FLUSH);
    packed = packed.subspan(offered - stream.avail_in);
    plain->resize(plain->size() - stream.avail_out);
  }
  if (status != Z_STREAM_END) invalid_file("it is damaged: it cannot be decompressed");
  plain->shrink_to_fit();
  return {{}, *plain, plain};
}

size_t length_of_common_folder(const std::vector<std::string>& names) {
  const size_t slash = names.empty() ? std::string::npos : names[0].find('/');
  if (slash == std::string::npos) return 0;
  const std::string folder = names[0].substr(0, slash + 1);
  const auto is_inside = [&](const std::string& name) { return name.starts_with(folder); };
  return std::ranges::all_of(names, is_inside) ? folder.size() : 0;
}

}  // namespace

bool Archive::is_zip(Bytes bytes) { return bytes.size() >= 4 && field_at(bytes, 0, 4) == kLocalHeader; }

Archive::Archive(const SourceFile& zip) {
  std::vector<Entry> entries;
  for (Bytes rest = directory_of(zip.bytes); !rest.empty();) {
    require_mark(rest, 0, kDirectoryHeader);
    const Bytes name = part_of(rest, 46, field_at(rest, 28, 2));
    const Bytes extras = part_of(rest, 46 + name.size(), field_at(rest, 30, 2));
    Entry entry{
        {}, false, field_at(rest, 8, 2), field_at(rest, 10, 2), field_at(rest, 16, 4), field_at(rest, 24, 4)};
    uint64_t stored_size = field_at(rest, 20, 4);
    uint64_t offset = field_at(rest, 42, 4);
    widen(extras, {&entry.size, &stored_size, &offset});
    const Bytes local = part_of(zip.bytes, offset, 30);
    require_mark(local, 0, kLocalHeader);
    offset += local.size() + field_at(local, 26, 2) + field_at(local, 28, 2);
    entry.contents = {{}, part_of(zip.bytes, offset, stored_size), zip.owner};
    entries.push_back(std::move(entry));
    names_.emplace_back(reinterpret_cast<const char*>(name.data()), name.size());
    rest = rest.subspan(part_of(rest, 0, 46 + name.size() + extras.size() + field_at(rest, 32, 2)).size());
  }
  drop_source_pages();
  const size_t folder = length_of_common_folder(names_);
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!entries_.emplace(names_[i].erase(0, folder), std::move(entries[i])).second)
      invalid_file("the zip archive holds {} twice", in_quotes(names_[i]));
  }
}

void Archive::add(const std::string& name, SourceFile contents) {
  if (entries_.emplace(name, Entry{std::move(contents)}).second) names_.push_back(name);
}

const SourceFile& Archive::read(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) invalid_file("the archive lacks {}", in_quotes(name));
  try {
    if (!found->second.is_unpacked) unpack(found->second);
  } catch (const Error& error) {
    throw within(in_quotes(name) + " in the archive", error);
  }
  return found->second.contents;
}

void Archive::unpack(Entry& entry) {
  if ((entry.flags & 1) != 0) unsupported("it is encrypted");
  if (entry.method != kStored && entry.method != kDeflated)
    unsupported("it is compressed by method {}: store it plain, or with deflate", entry.method);
  const SourceFile plain =
      entry.method == kStored ? entry.contents : inflated(entry.contents.bytes, entry.size);
  if (plain.bytes.size() != entry.size)
    invalid_file("it is damaged: it has {} bytes, and not {}", plain.bytes.size(), entry.size);
  // torch can be told to leave checksums out, and then writes 0.
  const auto* first = reinterpret_cast<const Bytef*>(plain.bytes.data());
  if (entry.checksum != 0 && crc32_z(0, first, plain.bytes.size()) != entry.checksum)
    invalid_file("it is damaged: its checksum is wrong");
  if (constexpr uint64_t kLarge = 1 << 20; entry.size >= kLarge) drop_source_pages();
  entry.contents = plain;
  entry.is_unpacked = true;
}

}  // namespace ferrule::pt2
