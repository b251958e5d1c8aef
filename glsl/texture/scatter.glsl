// Adds weight * dy to the sum of one channel of a texel: see fixed_point.glsl.
// Defines: INT64_ATOMICS; MAXIMA; those of footprint.glsl and rows.glsl.

#include "texture/footprint.glsl"
#include "texture/fixed_point.glsl"

#if INT64_ATOMICS && defined(sums_binding)
layout(std430, binding = sums_binding) buffer Int64Sums { int64_t int64_sums[]; };

void atomic_add_fixed(int sum, uvec2 v) { atomicAdd(int64_sums[sum], int64_t(packUint2x32(v))); }
#else
void atomic_add_fixed(int sum, uvec2 v) {
  uint high = compute_high_addend(v, sums_atomic_add(2 * sum, v.x));
  if (high != 0u) sums_atomic_add(2 * sum + 1, high);
}
#endif

void add_to_sum(int sum, uvec2 v) { atomic_add_fixed((GROUP & (replica_count - 1)) * sum_count + sum, v); }

void set_non_finite_flag(int sum, float value) {
  uint bits = (isnan(value) ? PLUS_INFINITY | MINUS_INFINITY : value > 0.0 ? PLUS_INFINITY : MINUS_INFINITY);
  bits <<= get_flag_shift(sum);
  uint observed = 0u, expected;
  do {
    expected = observed;
    observed = status_atomic_compare_swap(get_flag_word(sum), expected, expected | bits);
  } while (observed != expected && (observed & bits) != bits);
}

void add_tap(int texel, int channel, float weight, float grad, int exponent) {
  if (texel == DROPPED) return;
  int sum = texel * channel_count.value + channel;
  precise float value = weight * grad;
  if (!is_finite(grad)) set_non_finite_flag(sum, weight > 0.0 ? grad : NAN);
  else if (value != 0.0) add_to_sum(sum, to_fixed(value, exponent));
}
