// The taps of one output along an axis: 0 for the columns, and 1 for the rows.
// With FORMULAS, its input coordinate plus 1 is (tap_slopes * output + tap_offsets) / tap_divisors. Otherwise the tables
// `indices` and `weights` are [outputs, taps], the columns' first, and a negative index marks an extrapolated output.

struct Taps {
  int first;  // the first input index, or the first entry of the tables
  float fraction;
};

#if FORMULAS
Taps find_taps(int axis, int output_index) {
  int index = tap_slopes[axis] * output_index + tap_offsets[axis];
  float fraction = float(peel(index, tap_divisors[axis])) / float(tap_divisors[axis].value);
  return Taps(index - (COLUMN_TAPS == 4 ? 2 : 1), fraction);
}

int get_tap_index(Taps taps, int tap, int input_size) { return clamp(taps.first + tap, 0, input_size - 1); }

float get_tap_weight(Taps taps, int tap) {
#if COLUMN_TAPS == 4
  float d = abs(float(tap - 1) - taps.fraction), a = cubic_coefficient;
  return tap == 1 || tap == 2 ? ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0 : a * (d - 1.0) * (d - 2.0) * (d - 2.0);
#else
  return tap == 0 ? 1.0 - taps.fraction : taps.fraction;
#endif
}
#else
Taps find_taps(int axis, int output_index) {
  return Taps(axis == 0 ? output_index * COLUMN_TAPS : output_columns.value * COLUMN_TAPS + output_index * ROW_TAPS, 0.0);
}

int get_tap_index(Taps taps, int tap, int input_size) { return indices_load(taps.first + tap); }

#if WEIGHTED
weights_t get_tap_weight(Taps taps, int tap) { return weights_load(taps.first + tap); }
#endif
#endif
