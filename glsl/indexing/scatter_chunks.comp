// Reduces, for each chunk of the sorted updates, those with the same target row as its first update.
// Defines: see scatter_accumulator.glsl.
// Threads: one for each chunk and each element i of a row.

#include "indexing/scatter_accumulator.glsl"

void main() {
  int chunk = THREAD, i = peel(chunk, row_length), first = chunk * chunk_size.value;
  int end = min(first + chunk_size.value, segments_load(2 * keys_load(first) + 1));
  Accumulator total = load_update(first, i);
  for (int p = first + 1; p < end; p++) accumulate(total, load_update(p, i));
#if MEAN
  partials_store(2 * THREAD, total.first);
  partials_store(2 * THREAD + 1, total.second);
#else
  partials_store(THREAD, total.first);
#endif
}
