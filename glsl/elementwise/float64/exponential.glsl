// Exponentials, logarithms and the functions derived from them, in double. GLSL has none, so each is a series.

// expm1(r) for |r| < 0.35.
double math_small_expm1(double r) {
  double sum = 1.0;
  for (int n = 14; n > 1; n--) sum = 1.0 + sum * r * (1.0lf / n);
  return r * sum;
}

// exp(x) 2^e. The logarithm of 2 is in two parts, the first so short that its product is exact.
double math_scaled_exp(double x, int e) {
  double k = roundEven(x * 1.4426950408889634lf);
  double r = fma(k, -1.4286068203094173e-6lf, math_add_barrier(fma(k, -22713.0lf / 32768, x)));
  e += int(k);
  double result = math_add_barrier((1.0 + math_small_expm1(r)) * math_power_of_two(e >> 1)) * math_power_of_two(e - (e >> 1));
  return math_select(abs(x) > 800.0lf, math_select(x > 0.0lf, double(INFINITY), 0.0lf), result);
}

double op_exp(double x) { return math_scaled_exp(x, 0); }
double op_expm1(double x) { return math_copysign(abs(x) < 0.35 ? math_small_expm1(x) : op_exp(x) - 1.0, x); }

// With x = m 2^e and m between sqrt(1/2) and sqrt(2), log(m) is 2 atanh((m - 1) / (m + 1)).
double op_log(double x) {
  bool is_subnormal = x < 2.2250738585072014e-308lf;
  uvec2 words = unpackDouble2x32(is_subnormal ? x * math_power_of_two(54) : x);
  int e = (int(words.y) - 0x3fe6a09e) >> 20;
  double m = packDouble2x32(uvec2(words.x, int(words.y) - (e << 20))), s = (m - 1.0) / (m + 1.0), sum = 0.0;
  for (int n = 21; n > 0; n -= 2) sum = sum * s * s + 1.0lf / n;
  double result = 2.0 * s * sum + (is_subnormal ? e - 54 : e) * 0.6931471805599453lf;
  return x < 0.0 ? NAN : x == 0.0 ? -INFINITY : isnan(x) || isinf(x) ? x : result;
}

// The second term compensates for the rounding error of 1 + x.
double op_log1p(double x) {
  double sum = math_add_barrier(1.0 + x), rounding_error = x - math_add_barrier(sum - 1.0);
  return sum == 1.0 ? x : op_log(sum) + (sum > 0.0 && x < 1e16 ? rounding_error / sum : 0.0);
}

double math_positive_power(double x, double y) { return op_exp(y * op_log(x)); }

double op_sinh(double x) {
  double e = op_expm1(abs(x));
  return math_multiply_sign(abs(x) > 20.0 ? math_scaled_exp(abs(x), -1) : 0.5 * (e + e / (e + 1.0)), x);
}

double op_cosh(double x) {
  double h = math_scaled_exp(abs(x), -1);
  return h + 0.25 / h;
}

double op_tanh(double x) {
  double e = op_expm1(-2.0 * abs(x));
  return math_copysign(e / (e + 2.0), x);
}

double op_asinh(double x) {
  double a = abs(x);
  bool is_large = a > 1e9;  // the square may overflow
  double result = op_log1p(is_large ? a - 1.0 : a + a * a / (1.0 + sqrt(1.0 + a * a)));
  return math_multiply_sign(is_large ? result + 0.6931471805599453lf : result, x);
}

double op_atanh(double x) { return math_multiply_sign(0.5 * op_log1p(2.0 * abs(x) / (1.0 - abs(x))), x); }

// The probability that a standard normal variable lies between 0 and a, for a < 3.
double math_normal_central_mass(double a) {
  double sum = 1.0;
  for (int n = 71; n > 1; n -= 2) sum = 1.0 + sum * a * a / n;
  return 0.3989422804014327lf * op_exp(-0.5 * a * a) * a * sum;
}

// The probability that it exceeds a >= 0: from 3 on, by Laplace's continued fraction.
double math_normal_tail(double a) {
  if (a < 3.0) return 0.5 - math_normal_central_mass(a);
  double fraction = a;
  for (int n = 60; n > 0; n--) fraction = a + n / fraction;
  return 0.3989422804014327lf * op_exp(-0.5 * a * a) / fraction;
}

double op_erf(double x) {
  double a = 1.4142135623730951lf * abs(x);
  return math_multiply_sign(a < 3.0 ? 2.0 * math_normal_central_mass(a) : 1.0 - 2.0 * math_normal_tail(a), x);
}
