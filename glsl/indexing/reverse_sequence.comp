// Reverses the first indices[b] time steps of each batch b. x is [rows, column_count, inner_size], with time along
// `time_axis`.
// Defines and threads: see lookup.glsl and indices.glsl.

#include "indexing/indices.glsl"

int get_source_index(int element) {
  int i = peel(element, inner_size), column = peel(element, column_count), row = element;
  int time = row + time_axis * (column - row), batch = row + column - time;
  int reversed_time = load_checked_index(batch, 0, step_count) - 1 - time;
  int shift = (reversed_time - time) * int(reversed_time >= 0);
  return ((row + shift * (1 - time_axis)) * column_count.value + column + shift * time_axis) * inner_size.value + i;
}

#include "indexing/lookup.glsl"
