// Reads channels of texels by their indices: level 0 from the texture x, later levels from `mipmaps`.
// A texture of one channel may come with `neighborhoods`, whose vec4 t holds the 2×2 texels that start at texel t.
// Defines: MIPMAPS.

#include "texture/rows.glsl"

ROW_READER(x)
#if MIPMAPS
ROW_READER(mipmaps)
#endif

// One column for each of four texels of a level. A negative index marks a dropped tap, which reads as zero.
mat4 fetch_texels(int level, ivec4 texels, int first, int count) {
  mat4 taps;
#if MIPMAPS
  if (level > 0) {
    for (int tap = 0; tap < 4; tap++) taps[tap] = mipmaps_row(max(texels[tap] - texel_count, 0), first, count);
  } else
#endif
#ifdef neighborhoods_t
  if (texels == max(texels.x, 0) + ivec4(0, 1, width.value, width.value + 1)) {
    vec4 neighborhood = neighborhoods_load4(texels.x);
    for (int tap = 0; tap < 4; tap++) taps[tap] = vec4(neighborhood[tap], 0.0, 0.0, 0.0);
  } else
#endif
  for (int tap = 0; tap < 4; tap++) taps[tap] = x_row(max(texels[tap], 0), first, count);
  for (int tap = 0; tap < 4; tap++) taps[tap] = mix(taps[tap], vec4(0.0), bvec4(texels[tap] < 0));
  return taps;
}
