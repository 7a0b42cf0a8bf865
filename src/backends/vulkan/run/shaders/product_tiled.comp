#version 450
#extension GL_GOOGLE_include_directive : require
// A group computes a tile of 32 rows and 64 columns, and each of its threads 4 of each.
#include "product.glsl"

const int kTileDepth = 16;
shared vec4 a_tile[8 * kTileDepth];
shared vec4 b_tile[kTileDepth * 16];

// How far a tap lies from its window's first.
ivec3 reach_of(int tap) {
  const int line = tap / WINDOW_SIZES.z;
  const int plane = line / WINDOW_SIZES.y;
  return ivec3(plane, line - plane * WINDOW_SIZES.y, tap - line * WINDOW_SIZES.z) * DILATIONS;
}

void main() {
  if (group_index() >= count) return;
  const int column_tiles = (columns + 63) / 64;
  const int row_tiles = (rows + 31) / 32;
  const int down = thread_in_group() >> 4;
  const int across = thread_in_group() & 15;
  const int first_column = group_index() % column_tiles * 64 + 4 * across;
  const int first_row = group_index() / column_tiles % row_tiles * 32 + 4 * down;
  const Tracks batch = locate(group_index() / column_tiles / row_tiles);

  const ivec4 sources[4] = ivec4[](source_of(batch, first_row), source_of(batch, first_row + 1),
                                   source_of(batch, first_row + 2), source_of(batch, first_row + 3));
  const ivec4 own = min(first_column + ivec4(0, 1, 2, 3), columns - 1);
  const ivec4 b_places =
      batch.low.z + ivec4(offset_of_column(own.x), offset_of_column(own.y), offset_of_column(own.z), offset_of_column(own.w));

  mat4 sums = mat4(0);
  for (int begin = 0; begin < depth; begin += kTileDepth) {
    vec4 a = vec4(0);
    if (begin + across < depth && first_row < rows) {
      const int tap = kWindows != kNoWindows ? (begin + across) / channels : 0;
      const int channel = begin + across - tap * channels;
      const ivec3 reach = kWindows != kNoWindows ? reach_of(tap) : ivec3(0);
      a = vec4(a_at(sources[0], reach, channel), a_at(sources[1], reach, channel), a_at(sources[2], reach, channel),
               a_at(sources[3], reach, channel));
    }
    a_tile[thread_in_group()] = a;
    for (int k = down; k < kTileDepth; k += 8) {
      vec4 b = vec4(0);
      if (begin + k < depth && first_column < columns) {
        const ivec4 places = b_places + (begin + k) * b_stride;
        b = vec4(weight_at(places.x), weight_at(places.y), weight_at(places.z), weight_at(places.w));
      }
      b_tile[16 * k + across] = b;
    }
    barrier();
    for (int k = 0; k < min(kTileDepth, depth - begin); k += 2) {
      sums += outerProduct(b_tile[16 * k + across], a_tile[kTileDepth * down + k]) +
              outerProduct(b_tile[16 * k + 16 + across], a_tile[kTileDepth * down + k + 1]);
    }
    barrier();
  }

  // The sums rotate into place, since an index that varies would take them out of registers.
  for (int row = first_row; row < min(first_row + 4, rows); ++row) {
    const Tracks at = locate_row(batch, row);
    vec4 line = sums[0];
    sums = mat4(sums[1], sums[2], sums[3], line);
    for (int column = first_column; column < min(first_column + 4, columns); ++column, line = line.yzwx)
      finish(at, column, line.x);
  }
  check_loops();
}
