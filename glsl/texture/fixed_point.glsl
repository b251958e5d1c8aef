// The texture gradient sums in 64-bit fixed point, kept as (low, high) words: integer sums do not depend on order.
// The maximum of the first MAXIMA words of `status` is the largest finite contribution of any sample, which sets the
// scale. After them come two bits for each sum, set where +∞ and −∞ were added. NaN sets both.

#define PLUS_INFINITY 1u
#define MINUS_INFINITY 2u

int get_flag_word(int sum) { return MAXIMA + (sum >> 4); }
int get_flag_shift(int sum) { return 2 * (sum & 15); }

// The power of two that brings every contribution under 2^magnitude_bits.
int get_scale_exponent() {
  uvec4 maxima = uvec4(status_load(0));
  for (int vec4_index = 0; vec4_index < MAXIMA / 4; vec4_index++) maxima = max(maxima, status_load4(vec4_index));
  return magnitude_bits + 126 - int(max(max(maxima.x, maxima.y), max(maxima.z, maxima.w)) >> 23);
}

// In two steps, since the exponent can be beyond a float's range.
float scale_by_power_of_two(float value, int exponent) {
  int half_exponent = exponent >> 1;
  precise float result =
      value * intBitsToFloat((127 + half_exponent) << 23) * intBitsToFloat((127 + exponent - half_exponent) << 23);
  return result;
}

uvec2 negate_fixed(uvec2 v) { return uvec2(0u - v.x, ~v.y + uint(v.x == 0u)); }

uvec2 add_fixed(uvec2 a, uvec2 b) { return a + b + uvec2(0u, a.x + b.x < a.x); }

// What to add to the high word, once v's low word has been added to `low`. Whatever the order of the additions, the low
// word overflows the same number of times.
uint compute_high_addend(uvec2 v, uint low) { return add_fixed(v, uvec2(low, 0u)).y; }

// NVIDIA's own conversion from float saturates at 32 bits.
uvec2 to_fixed(float unscaled, int exponent) {
  float value = scale_by_power_of_two(unscaled, exponent);
  float high = floor(abs(value) * (1.0 / 4294967296.0));
  uvec2 magnitude = uvec2(roundEven(abs(value) - high * 4294967296.0), high);
  return value < 0.0 ? negate_fixed(magnitude) : magnitude;
}

float from_fixed(uvec2 v) {
  bool negative = int(v.y) < 0;
  vec2 magnitude = vec2(negative ? negate_fixed(v) : v);
  return (negative ? -1.0 : 1.0) * (magnitude.y * 4294967296.0 + magnitude.x);
}
