// Interpolation at a point of a grid with RANK axes, the fastest first, whose extents are `input_size`.
// The shader defines VALUE, and `VALUE load_pixel(int pixel)`.
// Defines: RANK; TAPS along each axis, 1 for nearest, 2 for linear and 4 for cubic; COORD, the type of coordinates and
// weights; ALIGN_CORNERS; BORDER or REFLECTION, or else zero padding.

// Maps index i into [0, size), or to -1 where the padding is zero.
int apply_padding(int i, int size) {
#if BORDER
  return clamp(i, 0, size - 1);
#elif REFLECTION
  // The reflection is about the centres of the end pixels with ALIGN_CORNERS, or else about their outer edges.
  int gap = 1 - ALIGN_CORNERS, period = max(1, 2 * (size - 1 + gap));
  int folded = int(uint(i < 0 ? -i - gap : i) % uint(period));
  return folded < size ? folded : period - gap - folded;
#else
  return uint(i) < uint(size) ? i : -1;
#endif
}

COORD compute_tap_weight(COORD distance_to_tap) {
  const COORD a = -0.75;
  COORD d = abs(distance_to_tap);
  if (TAPS == 2) return 1.0 - d;
  return mix(a * (d - 1.0) * (d - 2.0) * (d - 2.0), ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0, d <= 1.0);
}

VALUE interpolate(COORD coords[RANK]) {
  int first[RANK];
  COORD fraction[RANK];
  int tap_count = 1;
  for (int axis = 0; axis < RANK; axis++) {
    COORD coord = isnan(coords[axis]) ? COORD(-1e9) : clamp(coords[axis], COORD(-1e9), COORD(1e9));
    COORD integer_part = TAPS == 1 ? roundEven(coord) : floor(coord);
    first[axis] = int(integer_part) - TAPS / 4;
    fraction[axis] = coord - integer_part;
    tap_count *= TAPS;
  }
  VALUE sum = VALUE(0);
  for (int tap = 0; tap < tap_count; tap++) {
    int remainder = tap, pixel = 0, stride = 1;
    bool inside = true;
    COORD weight = 1.0;
    for (int axis = 0; axis < RANK; axis++) {
      int axis_tap = peel(remainder, TAPS), index = apply_padding(first[axis] + axis_tap, input_size[axis]);
      inside = inside && index >= 0;
      pixel += max(index, 0) * stride;
      stride *= input_size[axis];
      weight *= compute_tap_weight(fraction[axis] - COORD(axis_tap - TAPS / 4));
    }
    VALUE value = load_pixel(pixel);
#if TAPS == 1
    sum = inside ? value : VALUE(0);
#else
    sum += VALUE(weight) * (inside ? value : VALUE(0));
#endif
  }
  return sum;
}
