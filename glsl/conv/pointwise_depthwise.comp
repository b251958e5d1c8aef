// A pointwise convolution of a channels-last image x, with weights laid out [input channels, channels], and a depthwise
// convolution of its result, which stays in shared memory. Each has a bias and an activation.
// Defines: those of depthwise_tile.glsl; THREAD_PIXELS, an invocation's pixels in the pointwise convolution; K_SLICES,
// into which the input channels are divided, of SLICE_VEC4S vec4s each.
// Threads: see depthwise_tile.glsl. Before that, with K slices changing fastest, a workgroup computes the pointwise
// convolution of a region of x that contains its input tile without the padding.

#include "lib/unroll.glsl"
#include "conv/activations.glsl"

const int SLICE_THREADS = LOCAL_SIZE / K_SLICES, PIXEL_COUNT = SLICE_THREADS * THREAD_PIXELS;
const int WEIGHT_LOADS = (4 * SLICE_VEC4S * K_SLICES * BLOCK_VEC4S + LOCAL_SIZE - 1) / LOCAL_SIZE;
// padded against bank conflicts
const int PLANE_STRIDE = PIXEL_COUNT + 8 / BLOCK_VEC4S, SLICE_SIZE = BLOCK_VEC4S * PLANE_STRIDE + 8 / K_SLICES;
#define SCRATCH_VEC4S (K_SLICES * SLICE_SIZE)
#include "conv/depthwise_tile.glsl"

shared vec4 shared_weights[4 * SLICE_VEC4S * K_SLICES * BLOCK_VEC4S];

void load_shared_weights() {
  vec4 rows[WEIGHT_LOADS];
  for (int i = 0; i < WEIGHT_LOADS; i++) {
    rows[i] = weights_load4(min((LOCAL + i * LOCAL_SIZE) / BLOCK_VEC4S, input_channel_count - 1) *
        channel_vec4_count + channel_vec4);
  }
  for (int i = 0; i < WEIGHT_LOADS; i++) {
    int index = LOCAL + i * LOCAL_SIZE;
    int q = peel(index, BLOCK_VEC4S);
    vec4 row = mix(vec4(0), rows[i], bvec4(index < input_channel_count));
    int k = peel(index, 4);
    int slice = peel(index, K_SLICES);
    if (index < SLICE_VEC4S) shared_weights[((4 * index + k) * BLOCK_VEC4S + q) * K_SLICES + slice] = row;
  }
  barrier();
}

// Leaves each K slice's partial sums in input_tile.
void convolve_pointwise(ivec2 origin) {
  int lane = LOCAL;
  int slice = peel(lane, K_SLICES);
  vec4 inputs[THREAD_PIXELS * SLICE_VEC4S];
  for (int i = 0; i < THREAD_PIXELS; i++) {
    ivec3 position = ivec3(0, min(lane + i * SLICE_THREADS, region_pixels - 1), 0);
    position.x = peel(position.y, region_width);
    int start = (image * input_pixels + get_pixel_index(ivec3(origin, 0) + position)) * input_vec4_count;
    for (int s = 0; s < SLICE_VEC4S - 1; s++) inputs[i * SLICE_VEC4S + s] = x_load4(start + s * K_SLICES + slice);
    inputs[i * SLICE_VEC4S + SLICE_VEC4S - 1] = x_load4(start +
        min((SLICE_VEC4S - 1) * K_SLICES + slice, input_vec4_count - 1));
  }
  load_shared_weights();

  vec4 sums[THREAD_PIXELS * BLOCK_VEC4S];
  for (int i = 0; i < THREAD_PIXELS * BLOCK_VEC4S; i++) sums[i] = vec4(0);
  bvec4 has_last = bvec4((SLICE_VEC4S - 1) * K_SLICES + slice < input_vec4_count);
  for (int i = 1; i <= THREAD_PIXELS; i++) {
    inputs[i * SLICE_VEC4S - 1] = mix(vec4(0), inputs[i * SLICE_VEC4S - 1], has_last);
  }
  for (int s = 0; s < SLICE_VEC4S; s++) for (int k = 0; k < 4; k++) for (int q = 0; q < BLOCK_VEC4S; q++) {
    vec4 row = shared_weights[((4 * s + k) * BLOCK_VEC4S + q) * K_SLICES + slice];
    for (int i = 0; i < THREAD_PIXELS; i++) sums[i * BLOCK_VEC4S + q] += inputs[i * SLICE_VEC4S + s][k] * row;
  }
  for (int i = 0; i < THREAD_PIXELS; i++) for (int q = 0; q < BLOCK_VEC4S; q++) {
    input_tile[slice * SLICE_SIZE + q * PLANE_STRIDE + lane + i * SLICE_THREADS] = sums[i * BLOCK_VEC4S + q];
  }
  barrier();
}

void main() {
  begin_tile();
  ivec2 region = ivec2(region_width.value, region_height);
  ivec2 origin = clamp(input_origin, ivec2(0), ivec2(input_size[0], input_size[1]) - region);
  vec4 first_bias = first_bias_load4(channel_vec4), second_bias = second_bias_load4(channel_vec4);
  convolve_pointwise(origin);

  vec4 values[INPUT_LOADS], sums[THREAD_TILE_X];
  for (int i = 0; i < INPUT_LOADS; i++) {
    ivec2 position = get_input_position(i) - origin;
    values[i] = vec4(0);
    if (all(lessThan(uvec2(position), uvec2(region)))) {
      vec4 sum = first_bias;
      for (int s = 0; s < K_SLICES; s++) {
        sum += input_tile[s * SLICE_SIZE + (LOCAL & (BLOCK_VEC4S - 1)) * PLANE_STRIDE + position.y * region.x +
            position.x];
      }
      values[i] = activate_first(sum);
    }
  }
  barrier();
  store_shared_tiles(values);
  if (output_count > 0) {
    convolve_thread_tile(sums);
    bvec4 is_valid = lessThan(4 * channel_vec4 + ivec4(0, 1, 2, 3), ivec4(channel_count));
    for (int i = 0; i < THREAD_TILE_X; i++) {
      vec4 result = mix(vec4(0), activate_second(sums[i] + second_bias, vec4(0)), is_valid);
      if (i < output_count) y_store4((first_pixel + i) * channel_vec4_count + channel_vec4, result);
    }
  }
}
