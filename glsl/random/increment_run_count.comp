// Increments the 64-bit run count, so that the next run generates different numbers.
// Threads: one.

void main() {
  uint carry;
  run_count_store(0, uaddCarry(run_count_load(0), 1u, carry));
  run_count_store(1, run_count_load(1) + carry);
}
