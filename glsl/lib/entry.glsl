// The entry point, which calls the kernel's `main`. It skips the invocations that rounding up or folding the grid added.

void main() {
#if GRID_PER_THREAD
  if (uint(THREAD) >= uint(grid_size)) return;
#elif GRID_FOLDED
  if (GROUP >= grid_size) return;
#endif
  kernel_main();
#ifdef VALIDATION_MODE
  check_finish();
#endif
}
