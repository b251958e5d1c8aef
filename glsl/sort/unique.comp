// is_segment_start[i] is true where key order[i] of x differs from key order[i - 1].
// Threads: one for each key.

#include <expressions>
#include "sort/compare.glsl"

void main() {
  bool differs = THREAD == 0;
  if (!differs) differs = compare_keys(int(order_load(THREAD - 1)) * key_length, int(order_load(THREAD)) * key_length) != 0;
  is_segment_start_store(THREAD, uint(differs));
}
