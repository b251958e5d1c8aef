// Loads from the tensor `indices`, of any dtype, and clamps the loaded values to their valid range.
// Defines: INDICES_SIGNED; INDICES_PAIRED, if each index is two 32-bit words, for devices without 64-bit integers;
// BOUNDS_CHECKED, if an out-of-range index sets `error_flag`: see runtime/device_errors.py.

#define INDEX_LIMIT 2147483520  // larger than every axis, and exact in a float

// Saturates to [-INDEX_LIMIT, INDEX_LIMIT].
int load_index(int n) {
#if INDICES_PAIRED
  int low = indices_load(2 * n), high = indices_load(2 * n + 1);
  int index = high == low >> 31 ? low : (high >> 31 | 1) * INDEX_LIMIT;
#else
  indices_t index = indices_load(n);
#endif
  // Not clamp, which crashes Mesa's compiler for 64-bit integers.
  int overflow_sign = int(index > indices_t(INDEX_LIMIT)) - INDICES_SIGNED * int(index < indices_t(-INDEX_LIMIT));
  return overflow_sign * INDEX_LIMIT + int(overflow_sign == 0) * int(index);
}

#if BOUNDS_CHECKED
// An error is reported at the end, since a branch would serialize the loads.
ivec4 pending_error = ivec4(0);

int load_checked_index(int n, int min_index, int max_index) {
  int index = load_index(n), clamped = clamp(index, min_index, max_index);
  pending_error += (ivec4(1, index, min_index, max_index) - pending_error) * int(clamped != index);
  return clamped;
}

// A negative index counts from the end.
int load_normalized_index(int n, int extent) {
  int index = load_checked_index(n, -extent, extent - 1);
  return index + extent * int(index < 0);
}

void report_error() {
  if (pending_error.x == 0) return;
  if (error_flag_atomic_compare_swap(0, 0u, uint(operator_code)) != 0u) return;
  error_flag_store(1, pending_error.y);
  error_flag_store(2, pending_error.z);
  error_flag_store(3, pending_error.w);
}
#define AFTER_STORES report_error()
#endif
