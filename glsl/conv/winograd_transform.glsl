// Winograd's F(4 × 4, 3 × 3): applies a transform along both axes of a small square matrix of vec4s. See
// executions/conv/winograd.py.
// Defines: INPUT_SIDE and OUTPUT_SIDE, the matrix sizes before and after. The including shader provides
// locate_transform, load_element, apply_transform and store_row.
// Threads: six for each matrix. Each transforms one column, and then one row.

#include "lib/unroll.glsl"

// The interpolation points are 0, ±P, ±Q and ∞. They lose half as many digits as the common ±1 and ±2.
const float P = 0.625, Q = 1.5, PP = P * P, QQ = Q * Q;
const int TRANSFORMS_PER_GROUP = LOCAL_SIZE / 6;

void locate_transform(int index);
vec4 load_element(int row, int column);
void apply_transform(vec4 inputs[INPUT_SIDE], out vec4 outputs[OUTPUT_SIDE]);
void store_row(int row, vec4 values[OUTPUT_SIDE]);

shared vec4 shared_columns[OUTPUT_SIDE * INPUT_SIDE * TRANSFORMS_PER_GROUP];

void main() {
  int line = LOCAL, local_index = peel(line, TRANSFORMS_PER_GROUP), index = GROUP * TRANSFORMS_PER_GROUP + local_index;
  locate_transform(min(index, transform_count - 1));
  vec4 inputs[INPUT_SIDE], outputs[OUTPUT_SIDE];
  if (line < INPUT_SIDE) {
    for (int i = 0; i < INPUT_SIDE; i++) inputs[i] = load_element(i, line);
    apply_transform(inputs, outputs);
    for (int i = 0; i < OUTPUT_SIDE; i++) {
      shared_columns[(i * INPUT_SIDE + line) * TRANSFORMS_PER_GROUP + local_index] = outputs[i];
    }
  }
  barrier();
  if (line >= OUTPUT_SIDE || index >= transform_count) return;
  for (int i = 0; i < INPUT_SIDE; i++) {
    inputs[i] = shared_columns[(line * INPUT_SIDE + i) * TRANSFORMS_PER_GROUP + local_index];
  }
  apply_transform(inputs, outputs);
  store_row(line, outputs);
}
