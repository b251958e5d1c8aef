// The main function of a shader that computes `vec4_count` independent vec4s of y: see dispatch_vec4s.
// The shader defines `y_t4 compute_vec4(inout int vec4_index)`, which may change the index that the result is stored at.
// Defines: VEC4S_PER_THREAD; optionally AFTER_STORES, a final statement.
// Threads: a workgroup owns VEC4S_PER_THREAD * LOCAL_SIZE consecutive vec4s, and its invocations interleave.

void main() {
  int first = GROUP * (VEC4S_PER_THREAD * LOCAL_SIZE) + LOCAL;
  int store_indices[VEC4S_PER_THREAD];
  y_t4 results[VEC4S_PER_THREAD];
  // All loads precede the first store, so that they are in flight together.
  for (int j = 0; j < VEC4S_PER_THREAD; j++) {
    int vec4_index = min(first + j * LOCAL_SIZE, vec4_count - 1);
    results[j] = compute_vec4(vec4_index);
    store_indices[j] = vec4_index;
  }
  for (int j = 0; j < VEC4S_PER_THREAD; j++) {
    if (first + j * LOCAL_SIZE < vec4_count) y_store4(store_indices[j], results[j]);
  }
#ifdef AFTER_STORES
  AFTER_STORES;
#endif
}
