// Signs, rounding and division in float. Other shaders include this file by itself, for op_divide.

float math_multiply_sign(float x, float sign_source) {
  return uintBitsToFloat(floatBitsToUint(x) ^ (floatBitsToUint(sign_source) & 0x80000000u));
}

float math_copysign(float x, float sign_source) { return math_multiply_sign(abs(x), sign_source); }

// The first 12 bits of a significand. The product of two such parts is exact.
float math_get_high_part(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u); }

float op_ceil(float x) { return ceil(x); }
float op_round(float x) { return roundEven(x); }
float op_reciprocal(float x) { return 1.0 / x; }
float op_rsqrt(float x) { return inversesqrt(x); }

// A GPU multiplies by an approximate reciprocal, so that floor(a * b / b) may not be a. One step on the exact residual
// rounds any quotient above 1e-30 correctly. fma cannot give that residual, since a driver need not fuse it.
float op_divide(float a, float b) {
  // Neither the reciprocal nor the residual may underflow.
  float scale = mix(mix(1.0, 4294967296.0, max(abs(a), 1e-30 * abs(b)) < 1e-24), 0.25, abs(b) > 1e37);
  precise float n = a * scale, d = b * scale, q = n / d;
  float q_upper = math_get_high_part(q), d_upper = math_get_high_part(d);
  precise float q_lower = q - q_upper, d_lower = d - d_upper;
  precise float residual = fma(-q_upper, d_lower, fma(-q_upper, d_upper, n));
  residual = fma(-q_lower, d_lower, fma(-q_lower, d_upper, residual));
  precise float corrected = q + residual / d;
  return mix(q, corrected, all(lessThan(vec2(1e-30, abs(corrected)), vec2(abs(q), INFINITY))));
}
