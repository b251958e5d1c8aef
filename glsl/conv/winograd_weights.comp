// Transforms packed weights, 9 matrices of [channels, filters], into 36.

#define INPUT_SIDE 3
#define OUTPUT_SIDE 6
#include "conv/winograd_transform.glsl"

int transform_index;

void locate_transform(int index) { transform_index = index; }

vec4 load_element(int row, int column) { return x_load4((3 * row + column) * transform_count + transform_index); }

void apply_transform(vec4 g[3], out vec4 u[6]) {
  const float scale_p = 0.5 / (PP * (PP - QQ)), scale_q = 0.5 / (QQ * (QQ - PP));
  vec4 even_p = g[0] + PP * g[2], even_q = g[0] + QQ * g[2];
  u[0] = g[0] * (1.0 / (PP * QQ));
  u[1] = (even_p + P * g[1]) * scale_p;
  u[2] = (even_p - P * g[1]) * scale_p;
  u[3] = (even_q + Q * g[1]) * scale_q;
  u[4] = (even_q - Q * g[1]) * scale_q;
  u[5] = g[2];
}

void store_row(int row, vec4 values[6]) {
  for (int i = 0; i < 6; i++) y_store4((6 * row + i) * transform_count + transform_index, values[i]);
}
