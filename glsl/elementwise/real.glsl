// Template: the functions that float and double share. They build on those in float32/ and float64/.

// `condition ? a : b`, which NVIDIA would compile to a branch.
$T math_select(bool condition, $T a, $T b) { return mix(b, a, condition); }

$T op_where(uint condition, $T a, $T b) { return math_select(condition != 0u, a, b); }
$T op_abs($T x) { return abs(x); }
$T op_sign($T x) { return math_select(isnan(x), x, $T(x > 0.0) - $T(x < 0.0)); }
$T op_floor($T x) { return floor(x); }
$T op_sqrt($T x) { return sqrt(x); }
uint op_isnan($T x) { return uint(isnan(x)); }
uint op_isinf($T x) { return uint(isinf(x)); }

// The built-ins do not propagate NaN.
$T op_maximum($T a, $T b) { return math_select(isnan(a), a, math_select(isnan(b), b, max(a, b))); }
$T op_minimum($T a, $T b) { return math_select(isnan(a), a, math_select(isnan(b), b, min(a, b))); }

$T op_precise_subtract($T a, $T b) { precise $T difference = a - b; return difference; }
$T op_true_divide($T a, $T b) { return op_divide(a, b); }

// The bits of a 64-bit integer, signed or not. NVIDIA's own conversion saturates at 2^31.
uint64_t op_truncate64($T x) {
  $T upper = floor(abs(x) * (1.0 / 65536 / 65536)), lower = op_precise_subtract(abs(x), upper * 65536.0 * 65536.0);
  uint64_t magnitude = packUint2x32(uvec2(uint(lower), uint(upper)));
  return x < 0.0 ? uint64_t(0) - magnitude : magnitude;
}

// Long division in binary. Every subtraction is exact.
$T op_fmod($T a, $T b) {
  $T remainder = abs(a), divisor = abs(b), multiple = divisor;
  if (isnan(a) || isnan(b) || isinf(a) || divisor == 0.0) return $T(NAN);
  while (multiple + multiple <= remainder) multiple += multiple;
  for (; remainder >= divisor; multiple *= 0.5) remainder -= multiple <= remainder ? multiple : 0.0;
  return math_copysign(remainder, a);
}

$T op_remainder($T a, $T b) {
  $T remainder = op_fmod(a, b);
  return remainder == 0.0 ? math_copysign(remainder, b) : (remainder < 0.0) != (b < 0.0) ? remainder + b : remainder;
}

// Agrees with op_remainder, as floor(a / b) would not: 1 // 0.1 is 9.
$T op_floor_divide($T a, $T b) {
  $T remainder = op_fmod(a, b), quotient = op_divide(a, b);
  $T floored = op_round(op_divide(a - remainder, b)) - $T(remainder != 0.0 && (remainder < 0.0) != (b < 0.0));
  return b == 0.0 ? quotient : floored == 0.0 ? math_copysign(floored, quotient) : floored;
}

// Small integer powers are computed by repeated squaring, and so are exact wherever the result can be.
$T op_power($T base, $T exponent) {
  $T magnitude = abs(base), result = 1.0;
  bool is_integer = isinf(exponent) || fract(abs(exponent)) == 0.0, is_odd = fract(0.5 * abs(exponent)) == 0.5;
  if (is_integer && abs(exponent) < 36.0) {
    for (int bits = int(abs(exponent)); bits != 0; bits >>= 1) {
      if ((bits & 1) != 0) result *= magnitude;
      magnitude *= magnitude;
    }
    if (exponent < 0.0) result = op_divide($T(1), result);
  } else if (magnitude != 1.0) {
    if (isnan(base) || isnan(exponent)) result = $T(NAN);
    else if (magnitude == 0.0 || isinf(magnitude) || isinf(exponent)) result = (magnitude > 1.0) == (exponent > 0.0) ? INFINITY : 0.0;
    else result = math_positive_power(magnitude, exponent);
  }
  if (base < 0.0 && !is_integer && !isinf(base)) return $T(NAN);
  return is_odd ? math_copysign(result, base) : result;
}

// sin(r + quadrant * pi/2).
$T math_quadrant_sin($T r, int quadrant) {
  $T value = math_select((quadrant & 1) == 0, math_small_sin(r), math_small_cos(r));
  return math_select((quadrant & 2) == 0, value, -value);
}

$T op_sin($T x) {
  int quadrant;
  $T r = math_reduce_angle(abs(x), quadrant);
  return math_multiply_sign(math_quadrant_sin(r, quadrant), x);
}

$T op_cos($T x) {
  int quadrant;
  $T r = math_reduce_angle(abs(x), quadrant);
  return math_quadrant_sin(r, quadrant + 1);
}

$T op_tan($T x) {
  int quadrant;
  $T r = math_reduce_angle(abs(x), quadrant), s = math_small_sin(r), c = math_small_cos(r);
  bool is_even = (quadrant & 1) == 0;
  return math_multiply_sign(math_select(is_even, s, -c) / math_select(is_even, c, s), x);
}

// As in IEEE 754, the signs of zeros select the quadrant, and two infinities give a diagonal.
$T op_atan2($T y, $T x) {
  $T angle = op_atan(math_select(abs(y) == abs(x), $T(y != 0.0), op_divide(abs(y), abs(x))));
  return math_copysign(math_select(math_copysign($T(1), x) < 0.0, 3.141592653589793$lf - angle, angle), y);
}

// From 1e9 on, x and sqrt(x^2 - 1) are the same number, and the square may overflow.
$T op_acosh($T x) {
  $T x_minus_one = x - 1.0;
  bool is_large = x > 1e9;
  $T result = op_log1p(math_select(is_large, x_minus_one, x_minus_one + sqrt(x_minus_one * (x + 1.0))));
  return math_select(x < 1.0, $T(NAN), math_select(is_large, result + 0.6931471805599453$lf, result));
}

// x * gate, but 0 for x = -infinity, where the gate is 0.
$T math_apply_gate($T x, $T gate) { return math_select(x == -INFINITY, $T(0), x * gate); }

$T op_sigmoid($T x) { return 1.0 / (1.0 + op_exp(-x)); }
$T op_silu($T x) { return math_apply_gate(x, op_sigmoid(x)); }
$T op_hardswish($T x) { return math_apply_gate(x, min(max(x + 3.0, 0.0) * (1.0$lf / 6.0), 1.0)); }
$T op_softplus($T x) { return max(x, 0.0) + op_log1p(op_exp(-abs(x))); }

// With e = exp(x), tanh(softplus(x)) is n / (n + 2) for n = e (e + 2).
$T op_mish($T x) {
  $T e = op_exp(x), n = e * (e + 2.0);
  return math_select(x > 20.0, x, math_apply_gate(x, n / (n + 2.0)));
}

$T op_gelu($T x) {
  $T tail = math_normal_tail(abs(x));
  return math_apply_gate(x, math_select(x < 0.0, tail, 1.0 - tail));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which stays accurate in the negative tail.
$T op_gelu_tanh($T x) { return math_apply_gate(x, op_sigmoid(x * (1.5957691216057308$lf + 0.07135481627260025$lf * x * x))); }
