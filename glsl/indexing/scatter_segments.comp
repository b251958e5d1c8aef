// segments[row] = the start and end of the run of sorted `keys` that equal `row`. Other rows keep their zeros.
// Threads: one for each key.

void main() {
  int row = keys_load(THREAD), next = THREAD + 1;
  if (THREAD == 0 || keys_load(max(THREAD - 1, 0)) != row) segments_store(2 * row, THREAD);
  if (next == grid_size || keys_load(min(next, grid_size - 1)) != row) segments_store(2 * row + 1, next);
}
