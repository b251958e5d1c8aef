// y[axis, n] is the coordinate of the n-th non-zero element, given the inclusive prefix count of such elements.
// Threads: one for each element of the input.

void main() {
  int n = THREAD == 0 ? 0 : prefix_counts_load(THREAD - 1);
  if (prefix_counts_load(THREAD) == n || n >= nonzero_count) return;
  int rest = THREAD;
  for (int axis = rank - 1; axis >= 0; axis--) y_store(axis * nonzero_count + n, y_t(peel(rest, extents[axis])));
}
