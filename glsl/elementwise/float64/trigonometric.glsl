// Trigonometric functions in double. GLSL has none, so each is a series.

// The series of cos(r) where `last` is even, and of sin(r) / r where it is odd.
double math_alternating_series(double r, int last) {
  double sum = 1.0;
  for (int n = last; n > 1; n -= 2) sum = 1.0 - sum * r * r * (1.0lf / (n * (n - 1)));
  return sum;
}

// For |r| <= pi/4.
double math_small_sin(double r) { return r * math_alternating_series(r, 17); }
double math_small_cos(double r) { return math_alternating_series(r, 16); }

// 32 bits of 2/pi, where bit 64 is the first after the point.
uint math_two_over_pi(int first) {
  const uint words[39] = uint[](
    0u, 0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu, 0xdebbc561u,
    0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu, 0xfe1deb1cu, 0xb129a73eu, 0xe88235f5u, 0x2ebb4484u,
    0xe99c7026u, 0xb45f7e41u, 0x3991d639u, 0x835339f4u, 0x9c845f8bu, 0xbdf9283bu, 0x1ff897ffu, 0xde05980fu,
    0xef2f118bu, 0x5a0a6d1fu, 0x6d367ecfu, 0x27cb09b7u, 0x4f463f66u, 0x9e5fea2du, 0x7527bac7u, 0xebe5f17bu,
    0x3d0739f7u, 0x8a5292eau, 0x6bfb5fb1u, 0x1f8d5d08u, 0x56033046u);
  return (words[first >> 5] << (first & 31)) | (words[(first >> 5) + 1] >> 1 >> (~first & 31));
}

// Writes x >= 0 as r + quadrant * pi/2, by Payne and Hanek's reduction: multiply the significand by just those
// 192 bits of 2/pi that contribute neither multiples of 2 pi nor negligible bits.
double math_reduce_angle(double x, out int quadrant) {
  quadrant = 0;
  if (x < 0.78) return x;
  if (isnan(x) || isinf(x)) return double(NAN);
  uvec2 words = unpackDouble2x32(x);
  uint64_t lower = words.x, upper = (words.y & 0xfffffu) | 0x100000u, carry = 0ul;
  uvec4 product = uvec4(0);  // quarter turns, as 2.126 bits
  for (int word = 5; word >= 0; word--) {
    uint64_t factor = math_two_over_pi(int(words.y >> 20) - 1013 + 32 * word);
    uint64_t sum = factor * lower + uint(carry);
    product = uvec4(uint(sum), product.xyz);
    carry = factor * upper + (sum >> 32) + (carry >> 32);
  }
  quadrant = int((product.x + 0x20000000u) >> 30);
  double fraction = double(bitfieldExtract(int(product.x), 0, 30));
  for (int word = 1; word < 4; word++) fraction = math_add_barrier(fraction * 4294967296.0lf + double(product[word]));
  return fraction * math_power_of_two(-126) * 1.5707963267948966lf;
}

// Halving the angle twice brings its tangent under 0.2.
double op_atan(double x) {
  double a = abs(x), t = a > 1.0 ? 1.0 / a : a, sum = 0.0;
  for (int halving = 0; halving < 2; halving++) t /= 1.0 + sqrt(1.0 + t * t);
  for (int n = 23; n > 0; n -= 2) sum = 1.0lf / n - sum * t * t;
  return a < 1e-9 ? x : math_multiply_sign(a > 1.0 ? 1.5707963267948966lf - 4.0 * t * sum : 4.0 * t * sum, x);
}

double op_asin(double x) { return op_atan(x / sqrt((1.0 - x) * (1.0 + x))); }
double op_acos(double x) { return 2.0 * op_atan(sqrt((1.0 - x) / (1.0 + x))); }
