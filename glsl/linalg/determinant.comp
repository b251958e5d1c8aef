// One iteration of Gaussian elimination: y = the Schur complement of the pivot, for each matrix of x.
// `column` is y's first column, for the next pivot search; `product` accumulates the pivots and the row swaps' signs.
// Defines: FIRST, if there is no `previous_product`.
// Threads: one for each element of x.

void main() {
  int matrix = THREAD;
  int j = peel(matrix, size), i = peel(matrix, size), n = size.value;
  int start = matrix * n * n, pivot_row = pivot_rows_load(matrix);
  y_t pivot = y_t(x_load(start + pivot_row * n));
  if (i == 0 && j == 0) {
    y_t factor = pivot_row == 0 ? pivot : -pivot;
#if !FIRST
    factor *= previous_product_load(matrix);
#endif
    product_store(matrix, product_t(factor));
  } else if (i > 0 && j > 0) {
    int row = start + (i == pivot_row ? 0 : i) * n;
    y_t multiplier = pivot == y_t(0) ? y_t(0) : y_t(x_load(row)) / pivot;
    y_t value = y_t(x_load(row + j)) - multiplier * y_t(x_load(start + pivot_row * n + j));
    int target_row = matrix * (n - 1) + i - 1;
    y_store(target_row * (n - 1) + j - 1, value);
    if (j == 1) column_store(target_row, value);
  }
}
