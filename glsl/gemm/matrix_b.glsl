// Loads operand B from a row-major matrix.
// Defines: B_VEC4_ALIGNED, if every row starts on a vec4 boundary, and ends on one or is padded with zeros.

#define Column int

Column locate_column(int batch, int column_vec4) {
  return batch * b_batch_stride + 4 * min(column_vec4, column_vec4_count - 1);
}

T4 load_b(Column column, int k) {
  int index = column + min(k, k_size - 1) * b_row_stride;
#if B_VEC4_ALIGNED
  return b_load4(index >> 2);
#else
  ivec4 indices = min(index + ivec4(0, 1, 2, 3), b_size - 1);
  return T4(b_load(indices.x), b_load(indices.y), b_load(indices.z), b_load(indices.w));
#endif
}
