// Addresses the element whose coordinate along one axis is indices[n], and whose other coordinates are those of n.
// Defines: INDEX_RANK.

int get_row_index(int n) {
  int row = load_normalized_index(n, axis_extent) * axis_stride;
  for (int d = INDEX_RANK - 1; d > 0; d--) row += peel(n, index_shape[d]) * strides[d];
  return row + n * strides[0];
}
