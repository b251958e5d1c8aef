// Batched GEMM with a small M, bounded by the bandwidth of reading B: each value of B is loaded once, directly into
// registers. A loader may define FRAGMENT_VEC4S, Fragment, load_fragment, get_fragment_value and scale_fragment_sum, to
// read that many vec4s of K for four columns in one load.
// Defines: TILE_M, the maximum M; K_SLICES, the sliced-K count; LOADS_IN_FLIGHT, the fragments that an invocation loads
// at a time.
// Threads: vec4s of columns change fastest, then K slices.

#include "lib/unroll.glsl"
#include "gemm/operands.glsl"

const int TILE_VEC4S = LOCAL_SIZE / K_SLICES;

// Branchless, since a branch would serialise the next load.
vec4 zero_unless(bool condition, vec4 v) { return mix(vec4(0), v, bvec4(condition)); }
ivec4 zero_unless(bool condition, ivec4 v) { return v * int(condition); }
uvec4 zero_unless(bool condition, uvec4 v) { return v * uint(condition); }

#ifndef FRAGMENT_VEC4S
#define FRAGMENT_VEC4S 1
struct Fragment { T4 values[4]; };

Fragment load_fragment(Column column, int k_vec4) {
  Fragment fragment;
  for (int k = 0; k < 4; k++) fragment.values[k] = load_b(column, 4 * k_vec4 + k);
  return fragment;
}

// Past the end of K a loader repeats values, and zero times an infinity would be NaN.
T4 get_fragment_value(Fragment fragment, int k_vec4, int k) {
  return zero_unless(4 * k_vec4 + k < k_size, fragment.values[k]);
}
T4 scale_fragment_sum(Fragment fragment, T4 sum) { return sum; }
#endif

void accumulate_fragment(inout T4 sums[TILE_M], Row a_rows[TILE_M], Fragment fragment, int k_vec4) {
  T4 values[4 * FRAGMENT_VEC4S];
  for (int k = 0; k < 4 * FRAGMENT_VEC4S; k++) values[k] = get_fragment_value(fragment, k_vec4, k);
  for (int row = 0; row < TILE_M; row++) {
    T4 sum = T4(0);
    for (int i = 0; i < FRAGMENT_VEC4S; i++) {
      KIndex k_index = locate_k(k_vec4 + i);
      T4 x = zero_unless(HAS_A(a_rows[row], k_index), load_a(a_rows[row], k_index));
      for (int k = 0; k < 4; k++) sum += x[k] * values[4 * i + k];
    }
    sums[row] += scale_fragment_sum(fragment, sum);
  }
}

#if K_SLICES > 1
shared T4 shared_partials[TILE_M][LOCAL_SIZE];

// Leaves the totals in the invocations of slice 0.
void reduce_slices(inout T4 sums[TILE_M], int slice) {
  for (int count = K_SLICES; count > 1; count /= 8) {
    int remaining = max(1, count / 8);
    if (slice >= remaining && slice < count) {
      for (int row = 0; row < TILE_M; row++) shared_partials[row][LOCAL] = sums[row];
    }
    barrier();
    if (slice < remaining) {
      for (int i = 1; i < count / remaining; i++) {
        for (int row = 0; row < TILE_M; row++) sums[row] += shared_partials[row][LOCAL + i * remaining * TILE_VEC4S];
      }
    }
  }
}
#endif

void main() {
  int split_index = GROUP, slice = LOCAL;
  int column_vec4 = TILE_VEC4S * peel(split_index, column_tile_count) + peel(slice, TILE_VEC4S);
  int batch = peel(split_index, batch_count);

  Column column = locate_column(batch, column_vec4);
  Row a_rows[TILE_M];
  Prefetched prefetched[TILE_M];
  T4 sums[TILE_M];
  for (int row = 0; row < TILE_M; row++) {
    a_rows[row] = locate_row(batch, min(row, row_count - 1));
    prefetched[row] = prefetch_operands(batch, row, column_vec4);
    sums[row] = T4(0);
  }
  const int stride = K_SLICES * FRAGMENT_VEC4S;
  int end = min((split_index + 1) * split_vec4_count, k_vec4_count);
  for (int k_vec4 = split_index * split_vec4_count + slice * FRAGMENT_VEC4S; k_vec4 < end;
       k_vec4 += LOADS_IN_FLIGHT * stride) {
    Fragment fragments[LOADS_IN_FLIGHT];
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) fragments[i] = load_fragment(column, k_vec4 + i * stride);
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) accumulate_fragment(sums, a_rows, fragments[i], k_vec4 + i * stride);
  }
#if K_SLICES > 1
  reduce_slices(sums, slice);
#endif
  if (slice == 0) {
    for (int row = 0; row < TILE_M; row++) store_sum(split_index, batch, row, column_vec4, sums[row], prefetched[row]);
  }
}
