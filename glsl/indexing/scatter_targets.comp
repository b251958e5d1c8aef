// Computes the target row of each update.
// Defines: FIND_LAST_UPDATES, to store 1 + the index of each row's last update in `last_updates`, which starts as
// zeros; otherwise each update's row is stored in `targets`. And those of indices.glsl.
// Threads: one for each update.

#include "indexing/indices.glsl"
#include <addressing>

void main() {
#if FIND_LAST_UPDATES
  last_updates_atomic_max(get_row_index(THREAD), uint(THREAD + 1));
#else
  targets_store(THREAD, get_row_index(THREAD));
#endif
  report_error();
}
