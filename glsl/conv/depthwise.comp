// Depthwise convolution of a channels-last image a with weights b, laid out [taps, channels].
// Defines: KERNEL_X, KERNEL_Y; THREAD_TILE_X × THREAD_TILE_Y outputs for each invocation, which share their loads;
// STRIDE_X and STRIDE_Y, the distance between those outputs in taps.
// Threads: the vec4s of a block of channels change fastest, then thread tiles along x and y, channel blocks and images.
// A workgroup thus covers a patch of few channels, and most of its loads hit the compute unit's cache.

#define T4 a_t4
#include "lib/unroll.glsl"
#include "lib/window.glsl"
#include "lib/masked.glsl"
#include "gemm/output.glsl"
MASKED_LOADS(a)

void main() {
  int image = THREAD;
  int channel_vec4 = peel(image, block_vec4_count);
  ivec2 first, size = ivec2(output_size[0].value, output_size[1].value);
  first.x = THREAD_TILE_X * peel(image, tile_counts[0]);
  first.y = THREAD_TILE_Y * peel(image, tile_counts[1]);
  channel_vec4 += block_vec4_count.value * peel(image, channel_block_count);
  if (channel_vec4 >= channel_vec4_count) return;
  ivec3 start = ivec3(first, 0) * AXES(strides) - AXES(pads);

  a_t4 sums[THREAD_TILE_Y * THREAD_TILE_X];
  Operands operands[THREAD_TILE_Y * THREAD_TILE_X];
  for (int i = 0; i < THREAD_TILE_Y * THREAD_TILE_X; i++) {
    ivec2 position = min(first + ivec2(i % THREAD_TILE_X, i / THREAD_TILE_X), size - 1);
    sums[i] = a_t4(0);
    operands[i] = load_operands(0, (image * size.y + position.y) * size.x + position.x, channel_vec4);
  }
  for (int row = 0; row < (THREAD_TILE_Y - 1) * STRIDE_Y + KERNEL_Y; row++) {
    a_t4 input_row[(THREAD_TILE_X - 1) * STRIDE_X + KERNEL_X];
    for (int j = 0; j < input_row.length(); j++) {
      ivec3 position = start + ivec3(j, row, 0) * AXES(dilations);
      input_row[j] = a_load4_if(is_inside_input(position),
          (image * input_pixels + get_pixel_index(position)) * channel_vec4_count + channel_vec4);
    }
    for (int output_row = 0; output_row < THREAD_TILE_Y; output_row++) {
      int ky = row - output_row * STRIDE_Y;
      if (ky >= 0 && ky < KERNEL_Y) for (int kx = 0; kx < KERNEL_X; kx++) {
        a_t4 weight = b_load4((ky * KERNEL_X + kx) * channel_vec4_count + channel_vec4);
        for (int i = 0; i < THREAD_TILE_X; i++) {
          sums[output_row * THREAD_TILE_X + i] += input_row[i * STRIDE_X + kx] * weight;
        }
      }
    }
  }
  for (int i = 0; i < THREAD_TILE_Y * THREAD_TILE_X; i++) {
    ivec2 position = first + ivec2(i % THREAD_TILE_X, i / THREAD_TILE_X);
    if (all(lessThan(position, size))) {
      store_with_operands(operands[i], 0, (image * size.y + position.y) * size.x + position.x, channel_vec4, sums[i]);
    }
  }
}
