// Keeps diagonals[0] to diagonals[1] of each matrix. An x_stride of 0 broadcasts the first element of x.
// Defines and threads: see lookup.glsl.

int get_source_index(int element) {
  int remaining = element, column = peel(remaining, column_count), diagonal = column - peel(remaining, row_count);
  return element * x_stride | -int(min(diagonal - diagonals[0], diagonals[1] - diagonal) < 0);
}

#include "indexing/lookup.glsl"
