// A prefix scan along the middle axis of x, which is [outer, extent, inner_size]. Each row is split into chunks.
// Defines: acc_t, acc_t4; TOTALS_ONLY, to write only each chunk's total, as [outer, chunk_count, inner_size];
//   HAS_CARRIES, if each chunk starts from the total of those before it; VECTORIZED, if rows are contiguous and aligned
//   to vec4s; SINGLE_LANE, if each thread group is one invocation.
// Threads: a thread group for each chunk. In each iteration a lane takes four consecutive elements.

#include <expressions>
#include "reduce/thread_group.glsl"

#define IDENTITY identity(acc_t(0), acc_t(0))
// NVIDIA cannot index a vector of doubles in a loop, and does not unroll loops that contain their long series.
#define MAP_COMPONENTS(f) f(0), f(1), f(2), f(3)

int row_offset, store_extent;  // a thread group past the last chunk repeats that chunk, and stores nothing

// `index` counts in the direction of the scan.
int get_offset(int index) { return row_offset + (reverse != 0 ? extent - 1 - index : index) * inner_size.value; }

acc_t4 load_values(int index) {
#if VECTORIZED
  return acc_t4(x_load4(get_offset(min(index, extent - 1)) >> 2));
#else
#define LOAD(k) x_load(get_offset(min(index + k, extent - 1)))
  return acc_t4(MAP_COMPONENTS(LOAD));
#endif
}

acc_t4 scan_components(int index, acc_t4 values) {
  if (VECTORIZED != 0 && reverse != 0) values = values.wzyx;
#define MASK_COMPONENT(k) (index + k < extent ? values[k] : IDENTITY)
  values = acc_t4(MAP_COMPONENTS(MASK_COMPONENT));
  values.y = combine(values.x, values.y);
  values.z = combine(values.y, values.z);
  values.w = combine(values.z, values.w);
  return values;
}

void store_values(int index, y_t4 values) {
#if VECTORIZED
  if (index < store_extent) y_store4(get_offset(index) >> 2, reverse != 0 ? values.wzyx : values);
#else
#define STORE(k) if (index + k < store_extent) y_store(get_offset(index + k), values[k]);
  STORE(0) STORE(1) STORE(2) STORE(3)
#endif
}

#if !SINGLE_LANE
shared acc_t shared_partials[2][LOCAL_SIZE];
int buffer_index = 0;  // double buffering needs only one barrier for each exchange

void write_partial(acc_t value) {
  buffer_index ^= 1;
  shared_partials[buffer_index][LOCAL] = value;
  barrier();
}

acc_t read_partial(int lane) { return shared_partials[buffer_index][LOCAL + (lane - LANE) * (1 << interleave_shift)]; }
#endif

// Returns the exclusive prefix of this lane, and adds the thread group's total to `carry`.
acc_t scan_lanes(acc_t total, inout acc_t carry) {
  acc_t prefix = carry;
#if !SINGLE_LANE
  write_partial(total);
  for (int distance = 1; distance < LANE_COUNT; distance *= 2) {
    if (LANE >= distance) total = combine(read_partial(LANE - distance), total);
    write_partial(total);
  }
  if (LANE > 0) prefix = combine(carry, read_partial(LANE - 1));
  total = read_partial(LANE_COUNT - 1);
#endif
  carry = combine(carry, total);
  return prefix;
}

void main() {
  int thread_group = get_thread_group_index(GROUP), outer_index = min(thread_group, thread_group_count - 1);
  int inner_index = peel(outer_index, inner_size), chunk = peel(outer_index, chunk_count);
  row_offset = outer_index * extent * inner_size.value + inner_index;
  store_extent = thread_group < thread_group_count ? extent : 0;
  acc_t carry = IDENTITY;
#if HAS_CARRIES
  carry = carries_load(min(thread_group, thread_group_count - 1));
#endif
  int index = chunk * chunk_size + 4 * LANE;
  acc_t4 prefetched = load_values(index);
  for (int end = 4 * LANE_COUNT; end <= chunk_size; end += 4 * LANE_COUNT, index += 4 * LANE_COUNT) {
    acc_t4 totals = scan_components(index, prefetched);
    prefetched = load_values(index + 4 * LANE_COUNT * int(end < chunk_size));  // in flight during the barriers
    acc_t prefix = scan_lanes(totals.w, carry);
#if !TOTALS_ONLY
    totals = combine4(acc_t4(prefix), totals);
    store_values(index, y_t4(exclusive != 0 ? acc_t4(prefix, totals.xyz) : totals));
#endif
  }
#if TOTALS_ONLY
  if (thread_group < thread_group_count && LANE == 0) y_store(thread_group, carry);
#endif
}
