// The entry point of a shader that defines `vec4 compute_channels(int row, int first, int count)`: up to four
// channels of a row of y. Padding lanes of y become zero.
// Defines: y_VEC4_ALIGNED, if the row stride is a multiple of four; y_SCALAR_STORES, if not 0, the number of channels
// that an invocation stores individually.
// Threads: one for each y_SCALAR_STORES channels of a row, or else for each vec4 of y.

#if y_SCALAR_STORES
void main() {
  int row = THREAD;
  int first = y_SCALAR_STORES * peel(row, y_invocations_per_row);
  int count = y_SCALAR_STORES == 1 ? 1 : min(y_SCALAR_STORES, y_channels - first);
  vec4 values = compute_channels(row, first, count);
  for (int k = 0; k < y_SCALAR_STORES; k++) {
    if (k < count) y_store(row * y_channels + first + k, values[k]);
  }
}
#else
void main() {
  int row = 4 * THREAD;
  int first = peel(row, y_stride);
  vec4 result = vec4(0.0);
#if y_VEC4_ALIGNED
  int count = min(4, y_channels - first);
  if (count > 0) result = mix(result, compute_channels(row, first, count), lessThan(ivec4(0, 1, 2, 3), ivec4(count)));
#else
  for (int lane = 0; lane < 4 && row < y_rows; row++) {
    int count = min(4 - lane, y_channels - first);
    vec4 values = compute_channels(row, first, count);
    vec4 shifted = lane == 0 ? values : lane == 1 ? values.xxyz : lane == 2 ? values.xxxy : values.xxxx;
    result = mix(result, shifted, lessThan(uvec4(ivec4(0, 1, 2, 3) - lane), uvec4(count)));
    lane += count;
    first = 0;
  }
#endif
  y_store4(THREAD, result);
}
#endif
