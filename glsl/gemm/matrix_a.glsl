// Loads operand A from a row-major matrix.
// Defines: A_VEC4_ALIGNED, if every row starts on a vec4 boundary, and ends on one or is padded with zeros.

#define Row int
#define KIndex int

Row locate_row(int batch, int row) { return batch * a_batch_stride + row * a_row_stride; }
KIndex locate_k(int k_vec4) { return k_vec4; }

#if A_VEC4_ALIGNED
#define HAS_A(row, k_vec4) ((k_vec4) < k_vec4_count)
T4 load_a(Row row, KIndex k_vec4) { return a_load4((row >> 2) + max(0, min(k_vec4, k_vec4_count - 1))); }
#else
T4 load_a(Row row, KIndex k_vec4) {
  T4 v;
  for (int k = 0; k < 4; k++) v[k] = a_load_if(4 * k_vec4 + k < k_size, row + 4 * k_vec4 + k);
  return v;
}
#endif
