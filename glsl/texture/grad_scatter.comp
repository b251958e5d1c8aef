// Adds every sample's contribution to the sums of the texture gradient.
// Defines: COLUMN_LANES, 1 or 2; those of scatter.glsl.
// Threads: one for each channel of each sample or, with two lanes, of each column of its taps. Neighbouring
// invocations thus add to neighbouring words, which a GPU serves in one transaction.

#include <extensions>
#include "texture/scatter.glsl"

void main() {
  int row = THREAD, channel = peel(row, channel_count), column = peel(row, COLUMN_LANES);
  float grad = dy_load(row * dy_stride + channel);
  int exponent = get_scale_exponent();
  Point p = locate_sample(row);
  FOR_EACH_LEVEL(level_offset, p) {
    Footprint f = compute_footprint(p, level_offset);
    vec4 weights = get_level_0_weights(f);
    if (column == 1) {
      weights = weights.yyww;
      f.texels = f.texels.yyww;
    }
    for (int tap = 0; tap < TAPS; tap += COLUMN_LANES) {
      add_tap(f.texels[tap], channel, weights[tap], grad, exponent);
    }
  }
}
