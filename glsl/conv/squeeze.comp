// The contribution of one pixel chunk and channel block to (the channel means of x) × weights, laid out [channels,
// hidden units]. y holds one row of partial sums for each workgroup, which excite.comp adds.
// Threads: see squeeze_excitation.glsl; at the end, one for each hidden unit.

#include "lib/unroll.glsl"
#include "conv/squeeze_excitation.glsl"

void main() {
  locate_thread();
  float column[BLOCK_CHANNELS];
  int row_length = 4 * hidden_vec4_count.value;
  for (int c = 0; c < BLOCK_CHANNELS; c++) {
    column[c] = weights_load(min(channel_block * BLOCK_CHANNELS + c, channel_count - 1) * row_length +
        min(LOCAL, row_length - 1));
  }

  vec4 sum = vec4(0);
  for (int pixel = first_pixel + lane; pixel < end_pixel; pixel += pixel_stride) {
    vec4 loaded[LOADS_IN_FLIGHT];
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) loaded[i] = x_load4(get_vec4_index(pixel + i * PIXEL_THREADS));
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      // Each term is scaled, since the sum can overflow where the mean does not.
      sum = fma(mix(vec4(0), loaded[i], bvec4(pixel + i * PIXEL_THREADS < end_pixel)), vec4(mean_scale), sum);
    }
  }
  reduce_lanes(sum);

  float total = 0.0;
  for (int c = 0; c < BLOCK_CHANNELS; c++) {
    total += mix(0.0, channel_sums[c] * column[c], channel_block * BLOCK_CHANNELS + c < channel_count);
  }
  if (LOCAL < row_length) y_store(GROUP * row_length + LOCAL, total);
}
