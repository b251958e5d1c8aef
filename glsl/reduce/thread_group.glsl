// Groups of invocations that cooperate on one output: see executions/reduce/thread_groups.py. From its lowest bits up,
// LOCAL holds the low bits of the thread group's index (interleave_shift bits), the lane (thread_group_shift bits),
// and the high bits of that index.

#define LANE_COUNT (1 << thread_group_shift)
#define LANE ((LOCAL >> interleave_shift) & (LANE_COUNT - 1))

int get_thread_group_index(int workgroup) {
  int high_bits = LOCAL >> (interleave_shift + thread_group_shift), low_bits = LOCAL & ((1 << interleave_shift) - 1);
  return workgroup * (LOCAL_SIZE >> thread_group_shift) + (high_bits << interleave_shift) + low_bits;
}
