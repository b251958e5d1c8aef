// y = activate_second(activate_first(an image's summed partial_sums + first_bias) × weights + second_bias, x), with
// weights laid out [hidden units, channels].
// Defines: HIDDEN_PER_THREAD, the hidden units for each lane.
// Threads: see squeeze_excitation.glsl. While the partial sums are added, vec4s of hidden units change fastest, then
// thread groups.

#include "lib/unroll.glsl"
#include "conv/squeeze_excitation.glsl"
#include "conv/activations.glsl"

shared float activations[LOCAL_SIZE];

void compute_hidden_layer() {
  int thread_group = LOCAL;
  int vec4_index = peel(thread_group, hidden_vec4_count);
  vec4 bias = first_bias_load4(vec4_index), sum = vec4(0);
  for (int partial = thread_group; partial < partial_count; partial += LOADS_IN_FLIGHT * thread_group_count) {
    vec4 loaded[LOADS_IN_FLIGHT];
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      loaded[i] = partial_sums_load4((image * partial_count +
          min(partial + i * thread_group_count, partial_count - 1)) * hidden_vec4_count.value + vec4_index);
    }
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      sum += mix(vec4(0), loaded[i], bvec4(partial + i * thread_group_count < partial_count));
    }
  }
  shared_partials[LOCAL] = sum;
  barrier();
  if (thread_group == 0) {
    for (int other = 1; other < thread_group_count; other++) {
      sum += shared_partials[other * hidden_vec4_count.value + vec4_index];
    }
    sum = activate_first(sum + bias);
    for (int k = 0; k < 4; k++) activations[4 * vec4_index + k] = sum[k];
  }
  barrier();
}

void main() {
  locate_thread();
  int vec4_index = min(unclamped_vec4, channel_vec4_count - 1), pixel = first_pixel + lane;
  vec4 rows[HIDDEN_PER_THREAD], loaded[LOADS_IN_FLIGHT], gate = second_bias_load4(vec4_index);
  for (int s = 0; s < HIDDEN_PER_THREAD; s++) {
    rows[s] = weights_load4(min(lane + s * PIXEL_THREADS, hidden_count - 1) * channel_vec4_count + vec4_index);
  }
  for (int i = 0; i < LOADS_IN_FLIGHT; i++) loaded[i] = x_load4(get_vec4_index(pixel + i * PIXEL_THREADS));
  compute_hidden_layer();

  vec4 sum = vec4(0);
  for (int s = 0; s < HIDDEN_PER_THREAD; s++) {
    int hidden_index = lane + s * PIXEL_THREADS;
    sum += mix(vec4(0), activations[min(hidden_index, hidden_count - 1)] * rows[s], bvec4(hidden_index < hidden_count));
  }
  reduce_lanes(sum);
  for (int k = 0; k < 4; k++) gate[k] += channel_sums[4 * (unclamped_vec4 - BLOCK_VEC4S * channel_block) + k];

  bvec4 is_valid = lessThan(4 * vec4_index + ivec4(0, 1, 2, 3), ivec4(channel_count));
  while (unclamped_vec4 == vec4_index) {
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      vec4 result = mix(vec4(0), activate_second(gate, loaded[i]), is_valid);
      if (pixel + i * PIXEL_THREADS < end_pixel) y_store4(get_vec4_index(pixel + i * PIXEL_THREADS), result);
    }
    pixel += pixel_stride;
    if (pixel >= end_pixel) break;
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) loaded[i] = x_load4(get_vec4_index(pixel + i * PIXEL_THREADS));
  }
}
