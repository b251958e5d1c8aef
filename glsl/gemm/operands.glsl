// Shared by the GEMM kernels: the loaders of A and B, and the storing of sums.
// Defines: T4, the type of four accumulators; WRITES_PARTIAL_SUMS, if the sums cover one K split and are added by
// split_k_reduce.comp.
//
// The loader of A provides Row, KIndex, locate_row, locate_k and load_a, which returns four consecutive values along K,
// or zeros past its end. It may also define:
// - HAS_A(row, k_index): load_a may return anything where this is false. The kernel masks the value later, and so need
//   not wait for the load.
// - A_LANES: only this many elements of each vec4 can be nonzero.
// - REMAPS_RESULTS, with remap_result: it maps the GEMM's batch and row to valid ones of y, and returns whether the
//   result is stored.
// The loader of B provides Column, locate_column and load_b, which returns four consecutive columns, or anything past
// the end of K. Rows and columns past the end are clamped, and never stored.

#include "lib/masked.glsl"
MASKED_LOADS(a)

// A kernel that defines PREFETCHES_TILES passes the loaded values through FINISH_A and FINISH_B when it needs them. For
// a float16 operand, a loader must therefore return the result of a_load4 or b_load4 unchanged.
#if defined(PREFETCHES_TILES) && A_VEC4_ALIGNED && defined(a_has_split_load4)
#define a_load4 a_start_load4
#define FINISH_A a_finish_load4
#else
#define FINISH_A
#endif
#if defined(PREFETCHES_TILES) && B_VEC4_ALIGNED && defined(b_has_split_load4)
#define b_load4 b_start_load4
#define FINISH_B b_finish_load4
#else
#define FINISH_B
#endif

#include <loaders>
#ifndef HAS_A
#define HAS_A(row, k_index) true
#endif

#ifndef A_LANES
#define A_LANES 4
#endif
#ifndef REMAPS_RESULTS
bool remap_result(inout int batch, inout int row) { return true; }
#endif

#if WRITES_PARTIAL_SUMS
#define Prefetched int
Prefetched prefetch_operands(int batch, int row, int column_vec4) { return 0; }
#else
#include "gemm/output.glsl"
#define Prefetched Operands
Prefetched prefetch_operands(int batch, int row, int column_vec4) {
  row = min(row, row_count - 1);
  remap_result(batch, row);
  return load_operands(batch, row, min(column_vec4, column_vec4_count - 1));
}
#endif

void store_sum(int split_index, int batch, int row, int column_vec4, T4 sum, Prefetched prefetched) {
  if (row >= row_count || column_vec4 >= column_vec4_count) return;
#if WRITES_PARTIAL_SUMS
  partial_sums_store4(split_index * result_vec4_count + (batch * row_count + row) * column_vec4_count + column_vec4,
      sum);
#else
  if (remap_result(batch, row)) store_with_operands(prefetched, batch, row, column_vec4, sum);
#endif
}
