// Compares keys of `key_length` consecutive elements of x, lexicographically. NaN is the largest, and equals itself.

// Returns -1, 0 or 1.
int compare_keys(int offset_a, int offset_b) {
  for (int i = 0; i < key_length; i++) {
    x_t a = x_load(offset_a + i), b = x_load(offset_b + i);
    int comparison = int(is_greater(a, b)) - int(is_greater(b, a));
    if (comparison != 0) return comparison;
  }
  return 0;
}
