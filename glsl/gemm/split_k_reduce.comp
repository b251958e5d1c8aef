// Adds the partial sums of a split-K GEMM in a fixed order, applies the epilogue and stores the result.
// Threads: one for each vec4 of the result.

#include "lib/unroll.glsl"
#include "gemm/operands.glsl"

const int LOADS_IN_FLIGHT = 8;

void main() {
  int batch = THREAD;
  int column_vec4 = peel(batch, column_tile_count);
  int row = peel(batch, row_tile_count);
  Prefetched prefetched = prefetch_operands(batch, row, column_vec4);
  T4 sum = T4(0);
  for (int first = 0; first < split_k_count; first += LOADS_IN_FLIGHT) {
    T4 loaded[LOADS_IN_FLIGHT];
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      loaded[i] = partial_sums_load4(min(first + i, split_k_count - 1) * result_vec4_count + THREAD);
    }
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) sum += first + i < split_k_count ? loaded[i] : T4(0);
  }
  store_sum(0, batch, row, column_vec4, sum, prefetched);
}
