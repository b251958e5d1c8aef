// One pass of a stable merge sort of indices along the middle axis of x, which is [outer, extent, inner_size].
// It merges each fan_in sorted runs into one, which keeps only its first k indices: see executions/sort/sort.py.
// Defines: FIRST_PASS, if each run is one element, and there is no `runs`; LAST_PASS, if `merged` is
//   [outer, k, inner_size]; WRITES_VALUES, to write the elements as well as their indices.
// Threads: one for each entry of a run. Its rank in the merged run is the number of entries that precede it.

#include <expressions>
#include "sort/compare.glsl"

int row, row_offset;

// Returns the index in the row of entry `rank` of a run.
int load_entry(int run, int rank) {
#if FIRST_PASS
  return run;
#else
  return runs_load((row * run_count.value + run) * run_capacity.value + rank);
#endif
}

int get_key_offset(int index) { return row_offset + index * inner_size.value * key_length; }
int get_run_length(int run) { return min(run_capacity.value, extent - run * run_span); }

// Returns the number of entries of `run` that precede a key. Those of an earlier run win a tie.
int count_preceding(int run, int key_offset, bool is_earlier_run) {
  int low = 0, high = get_run_length(run);
  while (low < high) {
    int middle = low + ((high - low) >> 1);
    if (direction * compare_keys(get_key_offset(load_entry(run, middle)), key_offset) < int(is_earlier_run)) low = middle + 1;
    else high = middle;
  }
  return low;
}

void main() {
  row = THREAD;
  int rank = peel(row, run_capacity), run = peel(row, run_count);
  if (rank >= get_run_length(run)) return;
  int outer_index = row, inner_index = peel(outer_index, inner_size);
  row_offset = (outer_index * extent * inner_size.value + inner_index) * key_length;

  int index = load_entry(run, rank), key_offset = get_key_offset(index), merged_run = divide(run, fan_in);
  int merged_rank = rank, end = min((merged_run + 1) * fan_in.value, run_count.value);
  for (int other_run = merged_run * fan_in.value; other_run < end && merged_rank < merged_capacity; other_run++) {
    if (other_run != run) merged_rank += count_preceding(other_run, key_offset, other_run < run);
  }
  if (merged_rank >= merged_capacity) return;
#if LAST_PASS
  int output_offset = (outer_index * merged_capacity + merged_rank) * inner_size.value + inner_index;
#else
  int output_offset = (row * merged_count + merged_run) * merged_capacity + merged_rank;
#endif
  merged_store(output_offset, merged_t(index));
#if WRITES_VALUES
  values_set_bits(output_offset, x_bits(key_offset));
#endif
}
