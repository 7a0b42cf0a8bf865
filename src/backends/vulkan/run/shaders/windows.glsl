// The list's entries for a window that slides over three axes. Tracks 8 to 10 give its first tap's coordinates.
#define WINDOW_SIZES list[0].xyz
#define WINDOW_STRIDES list[1].xyz
#define DILATIONS list[2].xyz
#define IMAGE_EXTENTS list[3].xyz
#define IMAGE_STRIDES list[4].xyz

int offset_in_image(ivec3 point) {
  const ivec3 parts = point * IMAGE_STRIDES;
  return parts.x + parts.y + parts.z;
}
