// One level of `mipmaps` = the area-weighted means of the level before it: see levels.glsl.
// Defines: MIPMAPS; BLOCKS of 2×2 taps along each axis, 2 if a side is odd and otherwise 1; those of rows.glsl.
// Threads: one for each vec4 of the level.

#include "texture/levels.glsl"
#include "texture/fetch.glsl"

void main() {
  int layer = THREAD;
  int first = 4 * peel(layer, channel_vec4s);
  ivec2 parent, size = get_level_size(output_level - 1);
  parent.x = peel(layer, level_width);
  parent.y = peel(layer, level_height);
  vec4 mean = vec4(0.0);
  for (int block = 0; block < BLOCKS * BLOCKS; block++) {
    ivec4 texels;
    vec4 weights;
    for (int tap = 0; tap < 4; tap++) {
      ivec2 index = 2 * (parent + ivec2(block & 1, block >> 1)) + ivec2(tap & 1, tap >> 1);
      float coverage = compute_coverage(size.x, index.x, parent.x) * compute_coverage(size.y, index.y, parent.y);
      weights[tap] = coverage * texel_ratio;
      texels[tap] = coverage > 0.0 ? get_texel_index(output_level - 1, layer, index) : -1;
    }
    mean += fetch_texels(output_level - 1, texels, first, channels - first) * weights;
  }
  mipmaps_store4((get_level_start(output_level) - texel_count) * channel_vec4s.value + THREAD, mean);
}
