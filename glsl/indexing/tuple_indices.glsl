// Addresses the row whose coordinates, in a C-order array of `extents`, are tuple n of `indices`.
// Defines: INDEX_RANK, the length of a tuple.

int get_row_index(int n) {
  int row = 0;
  for (int d = 0; d < INDEX_RANK; d++) row = row * extents[d] + load_normalized_index(n * INDEX_RANK + d, extents[d]);
  return row;
}
