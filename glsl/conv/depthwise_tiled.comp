// Depthwise convolution of a channels-last image a through shared memory, for large kernels on GPUs.
// Defines and threads: see depthwise_tile.glsl.

#define T4 vec4
#define SCRATCH_VEC4S 0
#include "lib/unroll.glsl"
#include "conv/depthwise_tile.glsl"
#include "gemm/output.glsl"

void main() {
  begin_tile();
  vec4 values[INPUT_LOADS], sums[THREAD_TILE_X];
  bool inside[INPUT_LOADS];
  for (int i = 0; i < INPUT_LOADS; i++) {
    ivec3 position = ivec3(get_input_position(i), 0);
    inside[i] = is_inside_input(position) && position.y < input_origin.y + input_tile_height;
    values[i] = a_load4(int(inside[i]) * (image * input_pixels + get_pixel_index(position)) * channel_vec4_count +
        channel_vec4);
  }
  Operands operands[THREAD_TILE_X];
  for (int i = 0; i < THREAD_TILE_X; i++) {
    operands[i] = load_operands(0, first_pixel + max(0, min(i, output_count - 1)), channel_vec4);
  }
  for (int i = 0; i < INPUT_LOADS; i++) values[i] = mix(vec4(0), values[i], bvec4(inside[i]));
  store_shared_tiles(values);
  if (output_count > 0) {
    convolve_thread_tile(sums);
    for (int i = 0; i < THREAD_TILE_X; i++) {
      if (i < output_count) store_with_operands(operands[i], 0, first_pixel + i, channel_vec4, sums[i]);
    }
  }
}
