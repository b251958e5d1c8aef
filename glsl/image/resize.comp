// y[outer, row, column, inner] = a weighted sum of elements of x, at the rows and columns that resize_taps.glsl gives.
// Defines: ROW_TAPS, 0 where only columns change; COLUMN_TAPS; WEIGHTED, if there are weights; VEC4_LOADS, if
// inner is a multiple of four; EXTRAPOLATES, if an output may be `extrapolation_value`; those of the includes.
// Threads: see strided/vec4_main.glsl.

#include "image/convert_output.glsl"
#include "image/resize_taps.glsl"

#if VEC4_LOADS
#define VALUE T4
#define LOAD(index) T4(x_load4((index) >> 2))
#else
#define VALUE T
#define LOAD(index) T(x_load(index))
#endif

VALUE interpolate_columns(int row, Taps taps, int inner_index) {
#if EXTRAPOLATES
  if (get_tap_index(taps, 0, input_columns) < 0) return VALUE(extrapolation_value_load(0));
#endif
  int start = row * input_columns * inner.value + inner_index;
#if WEIGHTED
  VALUE sum = VALUE(0);
  for (int tap = 0; tap < COLUMN_TAPS; tap++) {
    sum += get_tap_weight(taps, tap) * LOAD(start + get_tap_index(taps, tap, input_columns) * inner.value);
  }
  return sum;
#else
  return LOAD(start + get_tap_index(taps, 0, input_columns) * inner.value);
#endif
}

VALUE interpolate(int element) {
  int outer = element;
  int inner_index = peel(outer, inner);
  Taps column_taps = find_taps(0, peel(outer, output_columns));
#if ROW_TAPS == 0
  return interpolate_columns(outer, column_taps, inner_index);
#else
  Taps taps = find_taps(1, peel(outer, output_rows));
#if EXTRAPOLATES
  if (get_tap_index(taps, 0, input_rows) < 0) return VALUE(extrapolation_value_load(0));
#endif
#if WEIGHTED
  VALUE sum = VALUE(0);
  for (int tap = 0; tap < ROW_TAPS; tap++) {
    sum += get_tap_weight(taps, tap) *
           interpolate_columns(outer * input_rows + get_tap_index(taps, tap, input_rows), column_taps, inner_index);
  }
  return sum;
#else
  return interpolate_columns(outer * input_rows + get_tap_index(taps, 0, input_rows), column_taps, inner_index);
#endif
#endif
}

y_t4 compute_vec4(inout int vec4_index) {
#if VEC4_LOADS
  return convert_output(interpolate(4 * vec4_index));
#else
  T4 values;
  for (int k = 0; k < 4; k++) {
    T value = interpolate(min(4 * vec4_index + k, last_element));
    values[k] = 4 * vec4_index + k <= last_element ? value : T(0);
  }
  return convert_output(values);
#endif
}

#include "strided/vec4_main.glsl"
