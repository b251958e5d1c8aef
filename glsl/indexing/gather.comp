// y[b, n, i] = x[b, get_row_index(n), i], with `indices_per_batch` values of n in each batch b. Batches may share
// their indices.
// Defines and threads: see lookup.glsl and indices.glsl.

#include "indexing/indices.glsl"
#include <addressing>

int get_source_index(int element) {
  int i = peel(element, row_length), batch = divide(element, indices_per_batch);
  return (batch * row_count + get_row_index(peel(element, index_count))) * row_length.value + i;
}

#include "indexing/lookup.glsl"
