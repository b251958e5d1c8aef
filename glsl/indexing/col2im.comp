// Sums the blocks that cover each pixel. Along each axis a pixel is at a * a_step + b * b_step, where one of a and b
// is the block index and the other the tap index. The loop tries `candidate_counts` values of a, in descending order.
// Defines: RANK; IS_BOOL.
// Threads: see strided/vec4_main.glsl.

y_t sum_blocks(int element) {
  int pixel[RANK];
  for (int d = RANK - 1; d >= 0; d--) pixel[d] = peel(element, extents[d]) + pads[d];
  y_t sum = y_t(0);
  for (int candidate = candidate_count - 1; candidate >= 0; candidate--) {
    int remaining = candidate, source_index = element * channel_stride, is_valid = 1;
    for (int d = RANK - 1; d >= 0; d--) {
      int a = min(divide(pixel[d], a_steps[d]), a_counts[d] - 1) - peel(remaining, candidate_counts[d]);
      int b = pixel[d] - a * a_steps[d].value, remainder = peel(b, b_steps[d]);
      is_valid &= int(a >= 0) & int(remainder == 0) & int(b < b_counts[d]);
      source_index += a * a_strides[d] + b * b_strides[d];
    }
    y_t value = x_load(source_index * is_valid);
    sum += is_valid != 0 ? value : y_t(0);
  }
  return IS_BOOL != 0 ? y_t(sum != y_t(0)) : sum;
}

y_t4 compute_vec4(inout int vec4_index) {
  ivec4 elements = min(4 * vec4_index + ivec4(0, 1, 2, 3), size - 1);
  return y_t4(sum_blocks(elements.x), sum_blocks(elements.y), sum_blocks(elements.z), sum_blocks(elements.w));
}

#include "strided/vec4_main.glsl"
