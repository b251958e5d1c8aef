// Transforms 36 matrices of [tiles, filters] into the output tiles, and applies the epilogue.
// Defines: those of gemm/output.glsl.

#define INPUT_SIDE 6
#define OUTPUT_SIDE 4
#include "conv/winograd_transform.glsl"
#include "conv/winograd_tiles.glsl"
#include "gemm/output.glsl"

vec4 load_element(int row, int column) { return sums_load4((6 * row + column) * transform_count + transform_index); }

void apply_transform(vec4 m[6], out vec4 v[4]) {
  vec4 even_p = m[1] + m[2], odd_p = P * (m[1] - m[2]), even_q = m[3] + m[4], odd_q = Q * (m[3] - m[4]);
  v[0] = m[0] + even_p + even_q;
  v[1] = odd_p + odd_q;
  v[2] = PP * even_p + QQ * even_q;
  v[3] = PP * odd_p + QQ * odd_q + m[5];
}

vec4 convolve_directly(ivec2 padded_position) {
  vec4 sum = vec4(0);
  for (int i = 0; i < 9 * channel_vec4_count; i++) {
    int tap = i / channel_vec4_count;
    vec4 pixel = load_pixel(padded_position + ivec2(tap - tap / 3 * 3, tap / 3), i - tap * channel_vec4_count);
    for (int k = 0; k < 4; k++) sum += pixel[k] * weights_load4((4 * i + k) * row_vec4_count.value + column_vec4);
  }
  return sum;
}

void store_row(int row, vec4 values[4]) {
  if (tile_origin.y + row >= output_size[1]) return;
  int count = min(4, output_size[0] - tile_origin.x),
      first = (image * output_size[1] + tile_origin.y + row) * output_size[0] + tile_origin.x;
  Operands operands[4];
  for (int i = 0; i < 4; i++) operands[i] = load_operands(0, first + min(i, count - 1), column_vec4);
  // The transforms propagate a NaN or an infinity to its whole tile, and can overflow.
  vec4 magnitude = abs(values[0]) + abs(values[1]) + abs(values[2]) + abs(values[3]);
  if (any(isnan(magnitude)) || any(isinf(magnitude))) {
    for (int i = 0; i < count; i++) {
      vec4 sum = convolve_directly(tile_origin + ivec2(i, row));
      for (int k = 0; k < 4; k++) values[k] = k == i ? sum : values[k];
    }
  }
  for (int i = 0; i < 4; i++) if (i < count) store_with_operands(operands[i], 0, first + i, column_vec4, values[i]);
}
