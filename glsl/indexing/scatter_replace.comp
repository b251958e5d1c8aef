// y[row, i] = x[indices[row] - 1, i], where an index of 0 means that the row has no update.
// Defines and threads: see lookup.glsl.

int get_source_index(int element) {
  int i = peel(element, row_length);
  return (int(indices_load(element)) - 1) * row_length.value + i;
}

#include "indexing/lookup.glsl"
