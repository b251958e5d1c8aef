// Pads the region of x that starts at `offset` and has `cropped_sizes` to `padded_sizes`.
// Defines: RANK; one of MODE_CONSTANT, MODE_EDGE, MODE_REFLECT and MODE_WRAP; and those of lookup.glsl.
// Threads: see lookup.glsl.

int get_source_index(int element) {
  int source_index = offset, is_outside = 0;
  for (int d = RANK - 1; d >= 0; d--) {
    int coordinate = peel(element, padded_sizes[d]) + shifts[d];
#if defined(MODE_CONSTANT)
    is_outside |= int(uint(coordinate) >= uint(cropped_sizes[d]));
#elif defined(MODE_EDGE)
    coordinate = clamp(coordinate, 0, cropped_sizes[d] - 1);
#else
    coordinate -= divide(coordinate, periods[d]) * periods[d].value;
#endif
#if defined(MODE_REFLECT)
    coordinate = min(coordinate, periods[d].value - coordinate);
#endif
    source_index += coordinate * strides[d];
  }
  return source_index | -is_outside;
}

#include "indexing/lookup.glsl"
