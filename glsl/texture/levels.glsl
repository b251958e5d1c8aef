// Texels are indexed through all mipmap levels, level 0 first. As in OpenGL, each level halves both sides, rounding
// down but not below 1. A texel is the area-weighted mean of the texels that it covers in the level before it.
// Defines: MIPMAPS.

#if MIPMAPS
int get_level_start(int level) { return level_starts[level]; }
ivec2 get_level_size(int level) { return max(ivec2(width.value, height.value) >> level, 1); }
#else
int get_level_start(int level) { return 0; }
ivec2 get_level_size(int level) { return ivec2(width.value, height.value); }
#endif

// A layer is a 2-D texture of the batch, or one face of a cube.
int get_texel_index(int level, int layer, ivec2 texel) {
  ivec2 size = get_level_size(level);
  return get_level_start(level) + (layer * size.y + texel.y) * size.x + texel.x;
}

// Along an axis of `size` texels, the fraction of texel `index` that texel `parent` of the next level covers. A parent
// covers two texels where `size` is even, and parts of three where it is odd.
float compute_coverage(int size, int index, int parent) {
  int offset = index - 2 * parent, parent_count = max(size >> 1, 1);
  if (index >= size || offset < 0 || offset > 1 + (size & 1)) return 0.0;
  if ((size & 1) == 0 || size == 1 || offset == 1) return 1.0;
  return float(offset == 0 ? parent_count - parent : parent + 1) / float(parent_count);
}

bool is_finite(float value) { return (floatBitsToUint(value) & 0x7f800000u) != 0x7f800000u; }
