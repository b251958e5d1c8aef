// Batched GEMM in registers only, for software renderers, where shared memory is slow.
// Defines: THREAD_TILE_M × THREAD_TILE_N, the outputs of one invocation.
// Threads: one for each thread tile and K split, with columns changing fastest.

#include "lib/unroll.glsl"
#include "gemm/operands.glsl"

const int THREAD_TILE_VEC4S = THREAD_TILE_N / 4;

void main() {
  int split_index = THREAD;
  int first_column_vec4 = THREAD_TILE_VEC4S * peel(split_index, column_tile_count);
  int first_row = THREAD_TILE_M * peel(split_index, row_tile_count);
  int batch = peel(split_index, batch_count);

  Row a_rows[THREAD_TILE_M];
  Column b_columns[THREAD_TILE_VEC4S];
  // Mesa unrolls a loop of any size if it runs over a whole array, so each axis has its own.
  T4 sums[THREAD_TILE_M][THREAD_TILE_VEC4S];
  for (int m = 0; m < THREAD_TILE_M; m++) a_rows[m] = locate_row(batch, min(first_row + m, row_count - 1));
  for (int n = 0; n < THREAD_TILE_VEC4S; n++) b_columns[n] = locate_column(batch, first_column_vec4 + n);
  for (int m = 0; m < THREAD_TILE_M; m++) {
    for (int n = 0; n < THREAD_TILE_VEC4S; n++) sums[m][n] = T4(0);
  }

  for (int k_vec4 = split_index * split_vec4_count;
       k_vec4 < min((split_index + 1) * split_vec4_count, k_vec4_count); k_vec4++) {
    KIndex k_index = locate_k(k_vec4);
    T4 a[THREAD_TILE_M];
    for (int m = 0; m < THREAD_TILE_M; m++) {
      T4 v = load_a(a_rows[m], k_index);
      a[m] = HAS_A(a_rows[m], k_index) ? v : T4(0);
    }
    for (int n = 0; n < THREAD_TILE_VEC4S; n++) {
      T4 b[4];
      for (int k = 0; k < 4; k++) {
        T4 v = load_b(b_columns[n], 4 * k_vec4 + k);
        b[k] = 4 * k_vec4 + k < k_size ? v : T4(0);
      }
      for (int m = 0; m < THREAD_TILE_M; m++) {
        sums[m][n] += a[m].x * b[0] + a[m].y * b[1] + a[m].z * b[2] + a[m].w * b[3];
      }
    }
  }

  // This loop is not unrolled, so the epilogue is compiled for one row only. The rows of `sums` are shifted up, because
  // llvmpipe compiles a dynamically indexed array several times more slowly.
  for (int row = first_row; row < min(first_row + THREAD_TILE_M, row_count); row++) {
    for (int n = 0; n < THREAD_TILE_VEC4S; n++) {
      store_sum(split_index, batch, row, first_column_vec4 + n, sums[0][n],
          prefetch_operands(batch, row, first_column_vec4 + n));
    }
    for (int m = 0; m < THREAD_TILE_M; m++) sums[m] = sums[min(m + 1, THREAD_TILE_M - 1)];
  }
}
