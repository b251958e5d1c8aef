// Transforms the 6 × 6 input pixels of each output tile into 36 matrices of [tiles, channels].

#define INPUT_SIDE 6
#define OUTPUT_SIDE 6
#include "conv/winograd_transform.glsl"
#include "conv/winograd_tiles.glsl"

vec4 load_element(int row, int column) { return load_pixel(tile_origin + ivec2(column, row), column_vec4); }

void apply_transform(vec4 d[6], out vec4 v[6]) {
  vec4 even_p = d[4] - QQ * d[2], odd_p = P * (d[3] - QQ * d[1]);
  vec4 even_q = d[4] - PP * d[2], odd_q = Q * (d[3] - PP * d[1]);
  v[0] = PP * QQ * d[0] - (PP + QQ) * d[2] + d[4];
  v[1] = even_p + odd_p;
  v[2] = even_p - odd_p;
  v[3] = even_q + odd_q;
  v[4] = even_q - odd_q;
  v[5] = PP * QQ * d[1] - (PP + QQ) * d[3] + d[5];
}

void store_row(int row, vec4 values[6]) {
  for (int i = 0; i < 6; i++) y_store4((6 * row + i) * transform_count + transform_index, values[i]);
}
