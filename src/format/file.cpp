#include "format/file.h"

#include <cstring>

#include "base/limits.h"
#include "format/header.h"
#include "platform/platform.h"

namespace ferrule {
namespace {

constexpr uint64_t kSmallWeights = 16 << 20;

bool read_header(std::span<const std::byte> bytes, FileHeader& header, Status& status) {
  // A microcontroller gets no downloads, and has better uses for the room.
  if (const char* impostor = platform::kIsBareMetal ? nullptr : describe_impostor(bytes))
    return status.fail(FERRULE_INVALID_FILE, impostor);
  if (!has_magic(bytes)) {
    return status.fail(FERRULE_INVALID_FILE,
                       "this is not a .fer file: make one from a model with `ferrule compile`");
  }
  if (bytes.size() < sizeof(header))
    return status.fail(FERRULE_INVALID_FILE, "the file is cut off, inside its header");
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.version > kFormatVersion) {
    return status.fail(FERRULE_UNSUPPORTED, "the file has format ", header.version,
                       ", which is newer than this runtime (format ", kFormatVersion,
                       "): upgrade Ferrule, or compile the model again with this version");
  }
  const auto limit = static_cast<uint64_t>(kMaxElements);
  if (header.version == 0 || header.reserved != 0 || header.metadata_bytes >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      header.weights_offset < sizeof(header) + header.metadata_bytes ||
      header.weights_offset % kAlignment != 0 || header.weights_offset > limit ||
      header.weights_bytes > limit) {
    return damaged(status, "its header is wrong");
  }
  if (const uint64_t whole = header.weights_offset + header.weights_bytes; whole > bytes.size()) {
    return status.fail(FERRULE_INVALID_FILE, "the file is cut off or damaged: it has ", bytes.size(), " of ",
                       whole, " bytes");
  }
  return true;
}

}  // namespace

bool damaged(Status& status, const char* what) {
  return status.fail(FERRULE_INVALID_FILE, "the program is damaged: ", what);
}

bool open_file(std::span<const std::byte> bytes, ferrule_weight_check check, File& file, Status& status) {
  FileHeader header;
  if (!read_header(bytes, header, status)) return false;
  const auto weights_offset = static_cast<size_t>(header.weights_offset);
  if (checksum(bytes.first(weights_offset).subspan(kChecksummedFrom)) != header.metadata_checksum) {
    return damaged(status, "the checksum of its metadata is wrong");
  }

  const auto* metadata = reinterpret_cast<const uint8_t*>(bytes.data()) + sizeof(header);
  const auto metadata_bytes = static_cast<uint32_t>(header.metadata_bytes);
  constexpr uint32_t kMaxDepth = 16;
  flatbuffers::Verifier verifier(metadata, metadata_bytes, kMaxDepth, /*max_tables=*/metadata_bytes);
  if (!fb::VerifyProgramBuffer(verifier)) return damaged(status, "its metadata is malformed");
  file = {fb::GetProgram(metadata), bytes.subspan(weights_offset, static_cast<size_t>(header.weights_bytes)),
          header.metadata_checksum};
  if (const char* fault = find_fault(*file.metadata, header.weights_bytes)) return damaged(status, fault);

  const bool checks_weights = check == FERRULE_CHECK_ALL_WEIGHTS ||
                              (check == FERRULE_CHECK_SMALL_WEIGHTS && header.weights_bytes <= kSmallWeights);
  if (checks_weights && checksum(file.weights) != header.weights_checksum) {
    return damaged(status, "the checksum of its weights is wrong");
  }
  return true;
}

}  // namespace ferrule
