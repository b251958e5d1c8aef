// y = compute_result(x, up to three statistics of its row, scale, bias). An item is one load: see
// executions/normalization/schedule.py.
// Defines: VECTOR_WIDTH of an item, 4 or 1; ITEMS_PER_THREAD in registers; STATISTIC_COUNT; OPERAND_COUNT;
//   VECTORIZED_OPERANDS, if the operands vary within an item; SINGLE_LANE, if each thread group is one invocation;
//   STRIDED, if rows interleave; PADDED, if they end in padding lanes.
// Threads: a thread group for each row. It keeps the row in registers if it fits, and otherwise reloads it in each pass.

#include "lib/unroll.glsl"
#include <expressions>
#include "reduce/thread_group.glsl"

int first_item, item_count;  // of this thread group's row; the count is 0 past the last row
vec4 items[ITEMS_PER_THREAD];
float statistics[3];

// Clamps to the row's last item, since loads without a branch are in flight together.
int get_item_index(int start, int j) {
  return first_item + min(start + j * LANE_COUNT, item_count - 1) * (STRIDED != 0 ? item_stride.value : 1);
}

void load_items(int start) {
  for (int j = 0; j < ITEMS_PER_THREAD; j++) {
#if VECTOR_WIDTH == 4
    items[j] = vec4(x_load4(get_item_index(start, j)));
#else
    items[j] = vec4(x_load(get_item_index(start, j)));
#endif
  }
}

#if !SINGLE_LANE
shared float shared_partials[2][LOCAL_SIZE];
int buffer_index = 0;  // double buffering needs only one barrier for each exchange

// Returns the `value` of lane LANE ^ lane_mask.
float shuffle_xor(float value, int lane_mask) {
  buffer_index ^= 1;
  shared_partials[buffer_index][LOCAL] = value;
  barrier();
  return shared_partials[buffer_index][LOCAL ^ (lane_mask << interleave_shift)];
}
#endif

#include <statistics>

#if VECTORIZED_OPERANDS
#define LOAD_OPERAND(name, index) vec4(name##_load4(index >> 2))
#else
#define LOAD_OPERAND(name, index) vec4(name##_load(index))
#endif

void store_results(int start) {
  vec4 scales[ITEMS_PER_THREAD], biases[ITEMS_PER_THREAD];
  for (int j = 0; j < ITEMS_PER_THREAD; j++) {
    int rest = divide(get_item_index(start, j) * VECTOR_WIDTH, operand_repeat_count);
    int operand_index = peel(rest, operand_size);
    scales[j] = biases[j] = vec4(0);
#if OPERAND_COUNT > 0
    scales[j] = LOAD_OPERAND(scale, operand_index);
#endif
#if OPERAND_COUNT > 1
    biases[j] = LOAD_OPERAND(bias, operand_index);
#endif
  }
  for (int j = 0; j < ITEMS_PER_THREAD; j++) {
    if (start + j * LANE_COUNT >= item_count) continue;
    y_t4 results;
    for (int k = 0; k < VECTOR_WIDTH; k++) {
      results[k] = y_t(compute_result(items[j][k], statistics[0], statistics[1], statistics[2], scales[j][k], biases[j][k]));
    }
#if VECTOR_WIDTH == 4
    y_store4(get_item_index(start, j), results);
#else
    y_store(get_item_index(start, j), results.x);
#endif
  }
}

void main() {
  int row = get_thread_group_index(GROUP);
#if STRIDED
  int outer_index = row, inner_index = peel(outer_index, item_stride);
  first_item = outer_index * row_pitch * item_stride.value + inner_index;
#else
  first_item = row * row_pitch;
#endif
  item_count = row < row_count ? row_length : 0;
  for (int n = 0; n < 3; n++) statistics[n] = 0.0;
  bool fits_registers = row_length <= ITEMS_PER_THREAD * LANE_COUNT;
  statistics[0] = compute_statistic0(true);
#if STATISTIC_COUNT > 1
  statistics[1] = compute_statistic1(!fits_registers);
#endif
#if STATISTIC_COUNT > 2
  statistics[2] = compute_statistic2(!fits_registers);
#endif
  for (int start = LANE; start < item_count; start += ITEMS_PER_THREAD * LANE_COUNT) {
    if (!fits_registers) load_items(start);
    store_results(start);
  }
#if PADDED
  for (int i = row_length + LANE; i < row_pitch && row < row_count; i += LANE_COUNT) y_store(first_item + i, y_t(0));
#endif
}
