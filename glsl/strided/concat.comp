// Concatenates the rows of several inputs. Input i fills columns starts[i] to starts[i + 1] - 1.
// Defines: ALIGNED, if every row of every input starts on a vec4 boundary. Then the inputs may fill only part of y,
// from first_column, and row_length counts their vec4s. Otherwise they fill all of y, and row_length is y_pitch.
// Threads: see strided/vec4_main.glsl.

#include "lib/unroll.glsl"
#include <inputs>

// Every input is loaded, the unselected ones at index 0, since a branch would serialize the loads.
#define IS_SELECTED(i) int(uint(column - starts[i]) < uint(starts[i + 1] - starts[i]))
#define INPUT_INDEX(i) (IS_SELECTED(i) * (row * pitches[i] + column - starts[i]))
#define LOAD_VEC4(i, x) value += y_t(IS_SELECTED(i)) * x##_load4(INPUT_INDEX(i) >> 2);
#define LOAD_LANE(i, x) value[k] += y_t(IS_SELECTED(i)) * x##_load(INPUT_INDEX(i));

y_t4 compute_vec4(inout int vec4_index) {
  y_t4 value = y_t4(0);
#if ALIGNED
  int row = vec4_index, column = 4 * peel(row, row_length);
  FOR_EACH_INPUT(LOAD_VEC4)
  vec4_index = (row * y_pitch + first_column + column) >> 2;
#else
  for (int k = 0; k < 4; k++) {
    int row = 4 * vec4_index + k, column = peel(row, row_length);
    row = min(row, row_count - 1);
    FOR_EACH_INPUT(LOAD_LANE)
  }
#endif
  return value;
}

#include "strided/vec4_main.glsl"
