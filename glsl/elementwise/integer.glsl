// Template: functions of integers and bool. $U is the unsigned type of the same width.

bool math_is_negative($T x) { return x < $T(0); }
$U math_magnitude($T x) { return $U(math_is_negative(x) ? -x : x); }

$T op_where(uint condition, $T a, $T b) { return condition != 0u ? a : b; }
$T op_abs($T x) { return $T(math_magnitude(x)); }
$T op_sign($T x) { return math_is_negative(x) ? -$T(1) : $T(x != $T(0)); }
$T op_ceil($T x) { return x; }
$T op_floor($T x) { return x; }
$T op_round($T x) { return x; }
$T op_maximum($T a, $T b) { return max(a, b); }
$T op_minimum($T a, $T b) { return min(a, b); }
uint op_isnan($T x) { return 0u; }
uint op_isinf($T x) { return 0u; }

// Rounds toward zero, and gives 0 for a zero divisor. GLSL defines division only for operands that are not negative.
$T op_divide($T a, $T b) {
  $T quotient = $T(math_magnitude(a) / max(math_magnitude(b), $U(1)));
  return b == $T(0) ? b : math_is_negative(a ^ b) ? -quotient : quotient;
}

$T op_fmod($T a, $T b) { return b == $T(0) ? b : a - op_divide(a, b) * b; }

$T op_remainder($T a, $T b) {
  $T remainder = op_fmod(a, b);
  return remainder != $T(0) && math_is_negative(remainder ^ b) ? remainder + b : remainder;
}

$T op_floor_divide($T a, $T b) { return op_divide(a, b) - $T(op_fmod(a, b) != $T(0) && math_is_negative(a ^ b)); }

// A negative power is a fraction, and so 0, unless the base is 1 or -1.
$T op_power($T base, $T exponent) {
  if (math_is_negative(exponent) && math_magnitude(base) != $U(1)) return $T(0);
  $T result = $T(1);
  for ($U bits = math_magnitude(exponent); bits != $U(0); bits >>= 1) {
    if ((bits & $U(1)) != $U(0)) result *= base;
    base *= base;
  }
  return result;
}

$T op_bitwise_and($T a, $T b) { return a & b; }
$T op_bitwise_or($T a, $T b) { return a | b; }
$T op_bitwise_xor($T a, $T b) { return a ^ b; }
$T op_invert($T x) { return ~x; }

// A count that is negative or too large shifts every bit out.
$T op_left_shift($T x, $T count) { return $U(count) < $U($bits) ? x << int(count) : $T(0); }
$T op_right_shift($T x, $T count) { return $U(count) < $U($bits) ? x >> int(count) : -$T(math_is_negative(x)); }
