// Exponentials, logarithms and the functions derived from them, in float. The hardware's exp2 and log2 have a small absolute
// error, so wherever a result is near zero a Taylor series is used.

float op_exp(float x) { return exp2(x * 1.442695041); }
float math_approximate_log(float x) { return log2(x) * 0.6931471806; }

float op_expm1(float x) {
  float series = x * (1.0 + x * (0.5 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720))))));
  return math_copysign(math_select(abs(x) < 0.25, series, op_exp(x) - 1.0), x);
}

// The logarithm of x, given also as u = x - 1.
float math_log(float x, float u) {
  float series = u * (1.0 - u * (0.5 - u * (1.0 / 3 - u * (0.25 - u * (0.2 - u * (1.0 / 6 - u * (1.0 / 7)))))));
  return math_select(abs(u) < 0.125, series, math_approximate_log(x));
}

// Returns x 2^shift, where shift is 149 for a subnormal or zero x and 0 otherwise. Code that reads the exponent field,
// as llvmpipe's log2 does, needs a normal number. The conversion from an integer also works where subnormals flush.
float math_normalize_subnormal(float x, out int shift) {
  int magnitude = floatBitsToInt(x) & 0x7fffffff;
  bool is_subnormal = magnitude < 0x800000;
  shift = 149 * int(is_subnormal);
  return math_select(is_subnormal, math_multiply_sign(float(magnitude), x), x);
}

float op_log(float x) {
  int shift;
  float normal = math_normalize_subnormal(x, shift);
  return math_log(normal, x - 1.0) - float(shift) * 0.6931471806;
}

float op_log1p(float x) { return math_log(1.0 + x, x); }

// atanh(x) for |x| < 0.25.
float math_small_atanh(float x) {
  float z = x * x;
  return x * (1.0 + z * (1.0 / 3 + z * (0.2 + z * (1.0 / 7 + z * (1.0 / 9)))));
}

// For finite positive x. With x = m 2^e, the large part y e of the result's exponent is kept exact.
float math_positive_power(float x, float y) {
  int shift;
  int bits = floatBitsToInt(math_normalize_subnormal(x, shift));
  int e = (bits - 0x3f3504f3) >> 23;  // so that m lies between sqrt(1/2) and sqrt(2)
  float m = intBitsToFloat(bits - (e << 23));
  e -= shift;
  float log2_m = 2.885390082 * math_small_atanh((m - 1.0) / (m + 1.0));
  precise float large = math_get_high_part(y) * float(e), small = (y - math_get_high_part(y)) * float(e) + y * log2_m;
  float estimate = y * (float(e) + log2_m), half_exponent = roundEven(0.5 * estimate);
  precise float fraction = (large - 2.0 * half_exponent) + small;
  precise float root = intBitsToFloat((int(half_exponent) + 127) << 23), result = exp2(fraction) * root * root;
  return estimate > 130.0 ? INFINITY : estimate < -130.0 ? 0.0 : result;
}

// exp(x) / 2. The exponent of the last finite result would round up to 128.
float math_half_exp(float x) { return math_select(x == 89.415985, 3.4028196e38, exp2(x * 1.442695041 - 1.0)); }

float op_sinh(float x) {
  float a = abs(x), z = x * x, h = math_half_exp(a);
  float series = a * (1.0 + z * (1.0 / 6 + z * (1.0 / 120 + z * (1.0 / 5040))));
  return math_multiply_sign(math_select(a < 0.5, series, h - 0.25 / h), x);
}

float op_cosh(float x) {
  float h = math_half_exp(abs(x));
  return h + 0.25 / h;
}

float op_tanh(float x) {
  float a = abs(x), z = x * x;
  float series = a * (1.0 - z * (1.0 / 3 - z * (2.0 / 15 - z * (17.0 / 315 - z * (62.0 / 2835)))));
  return math_multiply_sign(math_select(a < 0.3, series, 1.0 - 2.0 / (exp2(a * 2.885390082) + 1.0)), x);
}

float op_asinh(float x) {
  float a = abs(x), z = x * x;
  float series = a * (1.0 - z * (1.0 / 6 - z * (3.0 / 40 - z * (15.0 / 336 - z * (105.0 / 3456)))));
  float half_sum = math_select(a > 1e9, a, 0.5 * (a + sqrt(z + 1.0)));  // the square may overflow
  return math_multiply_sign(math_select(a < 0.25, series, math_approximate_log(half_sum) + 0.6931471806), x);
}

float op_atanh(float x) {
  float a = abs(x);
  return math_multiply_sign(math_select(a < 0.25, math_small_atanh(a), 0.3465735903 * (log2(1.0 + a) - log2(1.0 - a))), x);
}

// The probability that a standard normal variable exceeds a >= 0. The polynomial is a minimax fit of its logarithm on
// [0, 6], and keeps decreasing beyond.
float math_normal_tail(float a) {
  float p = -7.21931469e-4 + a * (1.500214e-5 + a * (3.50992958e-6 + a * -2.45994007e-7));
  return exp2(-1.0 + a * (-1.15114924 + a * (-0.458885137 + a * (-0.0532950937 + a * (7.99847312e-3 + a * p)))));
}

float op_erf(float x) {
  float a = abs(x), z = x * x;
  float near_zero = a * (1.12837902 + z * (-0.376107762 + z * (0.112460763 + z * -0.0244011976)));  // minimax
  return math_multiply_sign(math_select(a < 0.5, near_zero, 1.0 - 2.0 * math_normal_tail(1.414213562 * a)), x);
}
