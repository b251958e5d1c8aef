// Copies x to y through shared memory, one tile at a time: see executions/strided/tile_layout.py for the terms. x is
// read in whole vec4s along its runs, and y is written in whole units along its own, wherever the runs start.
// Defines: VEC4S_PER_THREAD; UNIT_LENGTH and THREAD_ALIGNMENT, in elements; RANK, of the axes that are tiled;
//   LOAD_RANK and STORE_RANK, of those that enumerate a tile's loads and its runs in y; RUN_RANK, of those within a
//   run of y; UNALIGNED_LOADS, unless the runs of x are whole vec4s; BOUNDARY_UNITS, unless those of y are whole units;
//   HALO; TARGET_ORDER and VEC4_LINEAR, of the shared tile; CLIPPED, if the iteration space is larger than y; PADDED,
//   if y has padding lanes; PREFETCH_PAGES; those of shared_tile.glsl; and with boundary units, of index_map.glsl.
// Threads: a workgroup owns a tile. Its invocations interleave over the vec4s of the runs of x, and then of y.

#include <extensions>
#include "lib/unroll.glsl"
#include "strided/shared_tile.glsl"
#if BOUNDARY_UNITS
#include "strided/index_map.glsl"
#include <sources>
#endif

// Unpacking waits for a load, and the loads of the boundary units must start before that.
// A narrow shared element truncates the value, so a shift unpacks it.
#ifdef x_has_packed16
#define Loaded uvec2
#define LOAD x_packed16
#define UNPACK(pairs) (ELEMENT_BITS == 16 ? pairs.xxyy >> uvec4(0, 16, 0, 16) : unpack_uint16x4(pairs))
#elif defined(x_has_packed8)
#define Loaded uint
#define LOAD x_packed8
#define UNPACK(bytes) (ELEMENT_BITS == 8 ? uvec4(bytes) >> uvec4(0, 8, 16, 24) : unpack_uint8x4(bytes))
#else
#define Loaded y_t4
#define LOAD x_bits4
#define UNPACK
#endif

// Returns the source, target, clip and mask indices. The last tile of an axis is shifted back to end with the axis.
// `has_halo` is false if the halo would extend past the end of its axis.
ivec4 find_origin(int tile, out bool has_halo) {
  ivec4 origin = ivec4(source_offset, 0, 0, 0);
  int halo_overrun = 0;
  for (int d = 0; d < RANK; d++) {
    int start = min((d < RANK - 1 ? peel(tile, tile_counts[d]) : tile) * tile_sizes[d], tile_max_starts[d]);
    origin += start * ivec4(tile_source_strides[d], tile_target_strides[d], tile_clip_strides[d], tile_mask_strides[d]);
    halo_overrun = max(halo_overrun, start - tile_max_halo_starts[d]);
  }
  has_halo = HALO != 0 && halo_overrun == 0;
  return origin;
}

// i * fraction / 2^32. With 2^32 / period, rounded up, it is an exact division of the small indices within a tile.
int multiply_high(int i, uint fraction) {
  uint high, low;
  umulExtended(uint(i), fraction, high, low);
  return int(high);
}

// How many periods of axis d precede index i: see executions/strided/stride_deltas.py.
#define COUNT_PERIODS(i, reciprocals, d) (d > 0 ? multiply_high(i, reciprocals[d]) : i)

// Returns the source and shared indices of the first element of a load.
ivec2 locate_load(int load_index, ivec2 start) {
  for (int d = 0; d < LOAD_RANK; d++) {
    start += COUNT_PERIODS(load_index, load_reciprocals, d) * ivec2(load_source_deltas[d], load_shared_deltas[d]);
  }
  return start;
}

// Returns the shared, target, clip and mask indices of the first element of a run of y.
ivec4 locate_run(int run_index, ivec4 start) {
  for (int d = 0; d < STORE_RANK; d++) {
    start += COUNT_PERIODS(run_index, store_reciprocals, d) *
        ivec4(store_shared_deltas[d], store_target_deltas[d], store_clip_deltas[d], store_mask_deltas[d]);
  }
  return start;
}

int get_run_end(ivec4 run) { return run.y + (CLIPPED != 0 ? min(run_length, clip_limit - run.z) : run_length); }

// The stride deltas of the shared and mask indices for axis d within a run.
ivec2 get_run_deltas(int d) {
  return ivec2(TARGET_ORDER != 0 && d == 0 ? 1 : run_shared_deltas[d], run_mask_deltas[d]);
}

// Returns the shared and mask indices of the element at `offset` in a run.
ivec2 locate_element(ivec4 run, int offset) {
  ivec2 indices = run.xw;
  for (int d = 0; d < RUN_RANK; d++) indices += COUNT_PERIODS(offset, run_reciprocals, d) * get_run_deltas(d);
  return indices;
}

y_t4 gather_vec4(ivec4 run, int offset) {
  y_t4 value;
  ivec2 indices = locate_element(run, offset);
  for (int k = 0; k < 4; k++) {
    value[k] = load_shared(indices.x);
    if (PADDED != 0) value[k] &= y_t(0) - y_t(indices.y < mask_limit);
    indices = VEC4_LINEAR != 0 ? indices + get_run_deltas(0) : locate_element(run, offset + k + 1);
  }
  return value;
}

// Without a halo, the last unit of a run may extend past the tile, and so is loaded directly from x.
// The last invocations do this, since they have the least other work.
void copy_boundary_units(ivec4 first_run) {
#if BOUNDARY_UNITS
  for (int store_index = LOCAL_SIZE - 1 - LOCAL; store_index < run_count * (UNIT_LENGTH / 4);
       store_index += LOCAL_SIZE) {
    int run_index = store_index, vec4_offset = peel(run_index, UNIT_LENGTH / 4);
    ivec4 run = locate_run(run_index, first_run);
    int end = get_run_end(run), start = end & -UNIT_LENGTH, vec4_index = (start >> 2) + vec4_offset;
    if (min(min(end - start - 1, start - run.y), last_target_vec4 - vec4_index) >= 0) {
      IndexMap map = make_index_map(vec4_index);
      y_set_bits4(vec4_index, MASK_INVALID(map, x_fetch(vec4_index, map)));
    }
  }
#endif
}

// A TLB miss stalls many tiles at once. So one workgroup in four loads a pseudo-random element of x and of y from a
// later tile, only to have their pages translated.
uvec2 prefetch_pages() {
#if PREFETCH_PAGES
  uint hash = uint(GROUP) * 2654435761u;
  if (LOCAL == 0 && hash < 1u << 30) {
    bool has_halo;
    ivec4 origin = find_origin(min(GROUP + prefetch_distance, grid_size - 1), has_halo);
    int source_index = locate_load(multiply_high(last_load, hash * 0x85ebca6bu), origin.xx).x;
    int target_index = locate_run(multiply_high(run_count, hash * 0x85ebca6bu), origin).y;
    return uvec2(x_bits(clamp(source_index, 0, 4 * last_source_vec4)), y_bits(min(target_index, 4 * last_target_vec4)));
  }
#endif
  return uvec2(0u);
}

void main() {
  bool has_halo;
  ivec4 origin = find_origin(GROUP, has_halo), first_run = ivec4(3 * UNALIGNED_LOADS, origin.yzw);
  Loaded loaded[VEC4S_PER_THREAD];
  int shared_indices[VEC4S_PER_THREAD];
  for (int j = 0; j < VEC4S_PER_THREAD; j++) {
    ivec2 start = locate_load(min(LOCAL + j * LOCAL_SIZE, last_load), ivec2(origin.x, first_run.x));
    int vec4_index = start.x >> 2;
    loaded[j] =
        LOAD(UNALIGNED_LOADS + PADDED + HALO != 0 ? int(min(uint(vec4_index), uint(last_source_vec4))) : vec4_index);
    shared_indices[j] = start.y - (UNALIGNED_LOADS != 0 ? start.x & 3 : 0);
  }
  uvec2 prefetched = prefetch_pages();
  if (HALO == 0) copy_boundary_units(first_run);
  for (int j = 0; j < VEC4S_PER_THREAD; j++) {
    for (int k = 0; k < 4; k++) {
      store_shared(shared_indices[j] + k * (TARGET_ORDER != 0 ? lane_shared_stride : 1), UNPACK(loaded[j])[k]);
    }
  }
  barrier();

  int end_rounding = -int(has_halo) & UNIT_LENGTH - 1;  // rounds the ends of the runs up instead of down
  for (int j = 0; j < VEC4S_PER_THREAD; j++) {
    int store_index = LOCAL + j * LOCAL_SIZE, run_index = multiply_high(store_index, run_vec4_reciprocal);
    ivec4 run = locate_run(run_index, first_run);
    int start = BOUNDARY_UNITS != 0 ? run.y + UNIT_LENGTH - 1 & -UNIT_LENGTH : run.y;
    int end = get_run_end(run) + end_rounding & -UNIT_LENGTH;
    int index = (THREAD_ALIGNMENT > UNIT_LENGTH ? start & -THREAD_ALIGNMENT : start) +
        4 * (store_index - run_index * run_vec4_count);
    int margin = min(min(run_count - run_index, end - index), THREAD_ALIGNMENT > UNIT_LENGTH ? index + 1 - start : 1);
    if (margin > 0) y_set_bits4(index >> 2, gather_vec4(run, index - run.y));
  }
  // Few tiles take this branch, and here it uses no registers that the code above needs.
  if (HALO != 0 && !has_halo) copy_boundary_units(first_run);
#if PREFETCH_PAGES
  // Never true, but the compiler must keep the loads.
  if (((prefetched.x | prefetched.y) & uint(zero)) != 0u) y_set_bits4(0, y_t4(0));
#endif
}
