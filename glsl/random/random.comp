// Fills y with random numbers from Philox4x32-10 (Salmon et al., 2011), whose counter is the vec4 index and the run count.
// Defines: NORMAL, or else uniform; IS_FLOAT64, if y is float64.
// Threads: one for each vec4 of y.

uvec4 compute_philox(uvec4 counter) {
  uvec2 round_key = uvec2(key[0], key[1]);
  for (int i = 0; i < 10; i++) {
    uvec2 high, low;
    umulExtended(uvec2(0xd2511f53u, 0xcd9e8d57u), counter.xz, high, low);
    counter = uvec4(high.y ^ counter.y ^ round_key.x, low.y, high.x ^ counter.w ^ round_key.y, low.x);
    round_key += uvec2(0x9e3779b9u, 0xbb67ae85u);
  }
  return counter;
}

uvec4 generate_bits(int stream) { return compute_philox(uvec4(THREAD, stream, run_count_load(0), run_count_load(1))); }

// The result is never 0 or 1.
vec4 to_unit_interval(uvec4 bits) { return (vec4(bits >> 9) + 0.5) / 8388608.0; }

void main() {
#if NORMAL
  vec4 u = to_unit_interval(generate_bits(0));
  vec2 radius = sqrt(max(-2.0 * log(u.xy), 0.0)), angle = 6.28318530718 * (u.zw - 0.5);
  y_store4(THREAD, y_t(mean) + y_t(scale) * y_t4(radius * cos(angle), radius * sin(angle)));
#elif IS_FLOAT64
  dvec4 u = (dvec4(generate_bits(0)) + (dvec4(generate_bits(1) >> 12) + 0.5) / 1048576.0) / 4294967296.0;
  y_store4(THREAD, double(low) + (double(high) - double(low)) * u);
#else
  vec4 u = to_unit_interval(generate_bits(0));
  y_store4(THREAD, clamp(low * (1.0 - u) + high * u, min_value, max_value));
#endif
}
