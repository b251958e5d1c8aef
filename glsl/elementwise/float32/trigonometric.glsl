// Trigonometric functions in float. The polynomials are minimax fits; the built-ins lose precision near zero and on large angles.

// For |r| <= pi/4.
float math_small_sin(float r) {
  float z = r * r;
  return r + r * z * (-0.166666542 + z * (8.33212864e-3 + z * -1.95104479e-4));
}

float math_small_cos(float r) {
  float z = r * r;
  return 1.0 + z * (-0.499998879 + z * (0.0416558506 + z * -1.35916789e-3));
}

// Payne and Hanek's reduction: multiply the significand by just those 96 bits of 2/pi that contribute neither multiples
// of 2 pi nor negligible bits. The window slides by selects, since an indexed table would be spilled to memory.
float math_reduce_large_angle(float x, out int quadrant) {
  uint bits = floatBitsToUint(x), significand = (bits & 0x7fffffu) | 0x800000u, first = (bits >> 23) - 120u;
  uvec4 w = uvec4(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u);
  w = first < 32u ? w : uvec4(w.yzw, 0xf534ddc0u);
  w = first < 64u ? w : uvec4(w.yzw, 0xdb629599u);
  w = first < 96u ? w : uvec4(w.yzw, 0x3c439041u);
  w = first < 128u ? w : uvec4(w.yzw, 0xfe5163abu);
  uvec3 window = (w.xyz << (first & 31u)) | (w.yzw >> 1 >> (~first & 31u)), high, low;
  umulExtended(window, uvec3(significand), high, low);
  uint carry, lower = uaddCarry(low.y, high.z, carry), upper = low.x + high.y + carry;  // quarter turns, as 2.62 bits
  quadrant = int((upper + 0x20000000u) >> 30);
  float fraction = float(int((upper << 2) | (lower >> 30))) + float((lower << 2) >> 8) * (1.0 / 16777216);
  return isinf(x) ? NAN : fraction * (1.570796327 / 4294967296.0);
}

// Writes x >= 0 as r + quadrant * pi/2. Pi/2 is in four parts, so short that their products are exact.
float math_reduce_angle(float x, out int quadrant) {
  if (x > 4096.0) return math_reduce_large_angle(x, quadrant);
  precise float shifted = fma(x, 0.6366197724, 12582912.0), turns = shifted - 12582912.0;  // rounds to an integer
  quadrant = floatBitsToInt(shifted);
  precise float r = fma(turns, 4.453584551811218e-6, fma(turns, -1.57080078125, x));
  r = fma(turns, -6.223371969669989e-14, fma(turns, 8.706138032721356e-10, r));
  return r;
}

// asin(a) for a <= 1/2, and above that acos(a) / 2.
float math_reduced_asin(float a) {
  float z = math_select(a > 0.5, 0.5 - 0.5 * a, a * a), s = math_select(a > 0.5, sqrt(z), a);
  return s + s * z * (0.166655632 + z * (0.0754093577 + z * (0.0400071738 + z * 0.0500108737)));
}

float op_asin(float x) {
  float angle = math_reduced_asin(abs(x));
  return math_multiply_sign(math_select(abs(x) > 0.5, 1.570796327 - 2.0 * angle, angle), x);
}

float op_acos(float x) {
  float angle = math_multiply_sign(math_reduced_asin(abs(x)), x);
  return math_select(abs(x) > 0.5, 2.0 * angle + math_select(x < 0.0, 3.141592654, 0.0), 1.570796327 - angle);
}

float op_atan(float x) {
  float a = abs(x), t = math_select(a > 1.0, 1.0 / a, a), z = t * t;
  float p = 0.0999545447 + z * (-0.0606097628 + z * (0.0250354349 + z * -4.90984801e-3));
  float angle = t + t * z * (-0.333324631 + z * (0.199756083 + z * (-0.140503756 + z * p)));
  return math_multiply_sign(math_select(a > 1.0, 1.570796327 - angle, angle), x);
}
