// Signs, rounding and division in double.

// An optimisation barrier: gl_NumWorkGroups.z is always 1, which the compiler cannot know. It replaces `precise`, which
// makes NVIDIA round the sums of a GEMM to float.
double math_add_barrier(double x) { return packDouble2x32(unpackDouble2x32(x) | (gl_NumWorkGroups.z - 1u)); }
double op_precise_subtract(double a, double b) { return math_add_barrier(a - b); }

double math_multiply_sign(double x, double sign_source) {
  return packDouble2x32(unpackDouble2x32(x) ^ (unpackDouble2x32(sign_source) & uvec2(0u, 0x80000000u)));
}

double math_copysign(double x, double sign_source) { return math_multiply_sign(abs(x), sign_source); }
double math_power_of_two(int e) { return packDouble2x32(uvec2(0, (e + 1023) << 20)); }

// Mesa's built-ins lose the sign of zero, and move odd numbers above 2^52.
double op_ceil(double x) { return math_copysign(ceil(x), x); }
double op_round(double x) { return abs(x) < math_power_of_two(52) ? math_copysign(roundEven(x), x) : x; }

// To float, with the last bit set if inexact, so that rounding on to float16 is as good as rounding once.
float op_round_to_odd(double x) {
  uvec2 words = unpackDouble2x32(x);
  uint sticky = (words.x & 0x1fffffffu) != 0u ? 0x20000000u : 0u;
  return float(packDouble2x32(uvec2((words.x & 0xe0000000u) | sticky, words.y)));
}

double op_divide(double a, double b) { return a / b; }
double op_reciprocal(double x) { return 1.0 / x; }
double op_rsqrt(double x) { return 1.0 / sqrt(x); }
