// y = the texture x, filtered at coords.
// Defines: those of footprint.glsl and rows.glsl.
// Threads: see fill_rows.glsl.

#include "texture/footprint.glsl"
#include "texture/fetch.glsl"

vec4 compute_channels(int row, int first, int count) {
  Point p = locate_sample(row);
  vec4 sum = vec4(0.0);
  FOR_EACH_LEVEL(level_offset, p) {
    Footprint f = compute_footprint(p, level_offset);
    mat4 taps = fetch_texels(f.level, f.texels, first, count);
    for (int tap = 0; tap < TAPS; tap++) sum += f.weights[tap] * taps[tap];
  }
  return sum;
}

#include "texture/fill_rows.glsl"
