// Converts interpolated values to elements of y. Integers are rounded and saturated.
// Defines: T and T4, the types to compute in; Y_MIN and Y_MAX, if y holds integers.

#include "lib/unroll.glsl"

y_t4 convert_output(T4 value) {
#ifdef Y_MAX
  value = clamp(roundEven(value), T(Y_MIN), T(Y_MAX));
#endif
  return y_t4(value);
}
