// The fixed bytes around the FlatBuffers of ExecuTorch's files, and the numbers that their schemas leave out.
// All are little-endian.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ferrule::pte {

/// In a .pte or .ptd file the header lies inside the FlatBuffer, after its root offset and its identifier.
inline constexpr size_t kIdentifierOffset = 4;
inline constexpr size_t kHeaderOffset = 8;

/// A program that has no segments may leave it out.
struct ProgramHeader {
  static constexpr std::string_view kMagic = "eh00";
  /// Older files end it before `segment_bytes`.
  static constexpr uint32_t kShortestLength = 24;

  char magic[4];
  uint32_t length;
  /// Both count from the start of the file.
  uint64_t flatbuffer_end;
  uint64_t segment_base;
  uint64_t segment_bytes;
};

struct DataHeader {
  static constexpr std::string_view kMagic = "FH01";

  char magic[4];
  uint32_t length;
  /// Of what follows this header.
  uint64_t flatbuffer_offset;
  uint64_t flatbuffer_bytes;
  uint64_t segment_base;
  uint64_t segment_bytes;
};

/// It starts a blob, and its magic is where a blob that is only a FlatBuffer has its identifier.
struct [[gnu::packed]] XnnpackHeader {
  static constexpr std::string_view kMagic = "XH00";

  uint32_t zero;
  char magic[4];
  uint16_t length;
  uint32_t flatbuffer_offset;
  uint32_t flatbuffer_bytes;
  uint32_t constants_offset;
  uint64_t constants_bytes;
};

static_assert(sizeof(ProgramHeader) == 32 && sizeof(DataHeader) == 40 && sizeof(XnnpackHeader) == 30);

inline constexpr std::string_view kXnnpackBackend = "XnnpackBackend";

/// The arena in which ExecuTorch's planner puts the buffers that methods share.
inline constexpr uint32_t kSharedArena = 2;

namespace xnn {

/// In the place of a value's id.
inline constexpr uint32_t kNoValue = UINT32_MAX;

// A value's flags.
inline constexpr uint32_t kIsInput = 1;
inline constexpr uint32_t kIsOutput = 2;

// A node's flags. What a bit means depends on the node.
inline constexpr uint32_t kTransposeWeights = 1;
inline constexpr uint32_t kTransposeInput = 2;
inline constexpr uint32_t kSamePadding = 4;
inline constexpr uint32_t kAsymmetricResize = 4;
inline constexpr uint32_t kAlignCorners = 8;
inline constexpr uint32_t kKeepDims = 0x40;

}  // namespace xnn
}  // namespace ferrule::pte
