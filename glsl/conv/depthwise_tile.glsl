// Depthwise convolution of one tile from shared memory: see executions/conv/depthwise_tiles.py. The input tile is what
// the output tile's windows cover, padding included. The weights b are laid out [taps, channels].
// Defines: KERNEL_X, KERNEL_Y; BLOCK_VEC4S, a workgroup's vec4s of channels; INPUT_LOADS, the input tile's vec4s for
// each invocation; THREAD_TILE_X outputs along x for each invocation, STRIDE_X taps apart; SCRATCH_VEC4S, the vec4s of
// input_tile that the including shader uses beforehand.
// Threads: a workgroup for each tile and block of channels. Vec4s of channels change fastest, then rows, which avoids
// bank conflicts since the input tile's width is odd, then thread tiles along x.

#include "lib/window.glsl"

const int TAP_COUNT = KERNEL_X * KERNEL_Y, FILTER_LOADS = (TAP_COUNT * BLOCK_VEC4S + LOCAL_SIZE - 1) / LOCAL_SIZE;
shared vec4 input_tile[max(INPUT_LOADS * LOCAL_SIZE, SCRATCH_VEC4S)], filters[FILTER_LOADS * LOCAL_SIZE];

int image, channel_vec4, first_shared_index, first_pixel;
int output_count;  // the outputs of this invocation's thread tile that are in range
ivec2 input_origin;
vec4 loaded_filters[FILTER_LOADS];

void begin_tile() {
  ivec2 tile_origin, position, size = ivec2(output_size[0].value, output_size[1].value);
  image = GROUP;
  position.x = LOCAL;
  int q = peel(position.x, BLOCK_VEC4S), unclamped_vec4 = BLOCK_VEC4S * peel(image, channel_block_count) + q;
  channel_vec4 = min(unclamped_vec4, channel_vec4_count - 1);
  for (int i = 0; i < FILTER_LOADS; i++) {
    loaded_filters[i] = b_load4(min((LOCAL + i * LOCAL_SIZE) / BLOCK_VEC4S, TAP_COUNT - 1) * channel_vec4_count +
        channel_vec4);
  }
  tile_origin.x = tile_width * peel(image, tile_counts[0]);
  tile_origin.y = tile_height.value * peel(image, tile_counts[1]);
  input_origin = tile_origin * AXES(strides).xy - AXES(pads).xy;
  position.y = peel(position.x, tile_height);
  position.x *= THREAD_TILE_X;
  first_shared_index = (position.y * strides[1] * input_tile_width.value + position.x * strides[0]) * BLOCK_VEC4S + q;
  output_count = int(unclamped_vec4 == channel_vec4 && tile_origin.y + position.y < size.y) *
      (min(tile_width, size.x - tile_origin.x) - position.x);
  position = min(tile_origin + position, size - 1);
  first_pixel = (image * size.y + position.y) * size.x + position.x;
}

// Returns the position in the input of this invocation's i-th vec4 of the input tile.
ivec2 get_input_position(int i) {
  int row = (LOCAL + i * LOCAL_SIZE) / BLOCK_VEC4S, column = peel(row, input_tile_width);
  return input_origin + ivec2(column, row);
}

void store_shared_tiles(vec4 values[INPUT_LOADS]) {
  for (int i = 0; i < INPUT_LOADS; i++) input_tile[LOCAL + i * LOCAL_SIZE] = values[i];
  for (int i = 0; i < FILTER_LOADS; i++) filters[LOCAL + i * LOCAL_SIZE] = loaded_filters[i];
  barrier();
}

// Requires output_count > 0.
void convolve_thread_tile(out vec4 sums[THREAD_TILE_X]) {
  int step_x = THREAD_TILE_X > 1 ? BLOCK_VEC4S : dilations[0] * BLOCK_VEC4S,
      step_y = dilations[1] * input_tile_width.value * BLOCK_VEC4S;
  for (int i = 0; i < THREAD_TILE_X; i++) sums[i] = vec4(0);
  for (int ky = 0; ky < KERNEL_Y; ky++) {
    vec4 input_row[(THREAD_TILE_X - 1) * STRIDE_X + KERNEL_X];
    for (int j = 0; j < input_row.length(); j++) {
      input_row[j] = input_tile[first_shared_index + ky * step_y + j * step_x];
    }
    for (int kx = 0; kx < KERNEL_X; kx++) {
      vec4 weight = filters[(ky * KERNEL_X + kx) * BLOCK_VEC4S + (LOCAL & (BLOCK_VEC4S - 1))];
      for (int i = 0; i < THREAD_TILE_X; i++) sums[i] += input_row[i * STRIDE_X + kx] * weight;
    }
  }
}
