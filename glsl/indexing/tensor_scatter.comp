// y is `fallback`, [sequences, capacity, inner_size], with x, [sequences, update_length, inner_size], written from
// time step indices[batch].
// Defines: CIRCULAR, if time steps past the end wrap around; and those of lookup.glsl and indices.glsl.
// Threads: see lookup.glsl.

#include "indexing/indices.glsl"

int get_source_index(int element) {
  int i = peel(element, inner_size), time = peel(element, capacity), batch = divide(element, sequences_per_batch);
#if CIRCULAR
  int start = load_checked_index(batch, 1 - INDEX_LIMIT, INDEX_LIMIT - 1), magnitude = abs(start);
  time -= sign(start) * peel(magnitude, capacity);
  time += capacity.value * (int(time < 0) - int(time >= capacity.value));
#else
  time -= load_checked_index(batch, 0, capacity.value - update_length);
#endif
  return ((element * update_length + time) * inner_size.value + i) | -int(uint(time) >= uint(update_length));
}

#include "indexing/lookup.glsl"
