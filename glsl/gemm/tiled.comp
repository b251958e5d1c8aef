// Batched GEMM tiled through shared memory, for GPUs.
// Defines: TILE_M × TILE_N, a workgroup's tile; THREAD_TILE_M × THREAD_TILE_N, an invocation's; K_SLICES, the number of
// thread groups that each cover the tile and take SLICE_VEC4S vec4s of every K tile; STORE_PASSES, in which the slices'
// sums are added and stored; BUFFER_COUNT, which is 2 for double buffering, with one barrier for each K tile instead of
// two.
// Threads: a workgroup for each tile and K split. An invocation's rows and columns are interleaved with its
// neighbours', which avoids bank conflicts.

#define PREFETCHES_TILES
#include "lib/unroll.glsl"
#include "gemm/operands.glsl"

const int TILE_VEC4S = TILE_N / 4, THREAD_TILE_VEC4S = THREAD_TILE_N / 4;
const int THREADS_M = TILE_M / THREAD_TILE_M, THREADS_N = TILE_N / THREAD_TILE_N, SLICE_SIZE = THREADS_M * THREADS_N;
const int K_TILE_VEC4S = K_SLICES * SLICE_VEC4S;
const int A_STRIDE = K_TILE_VEC4S | 1, A_SIZE = TILE_M * A_STRIDE, B_SIZE = 4 * K_TILE_VEC4S * TILE_VEC4S;
const int A_LOADS = (TILE_M * K_TILE_VEC4S + LOCAL_SIZE - 1) / LOCAL_SIZE, A_ROW_STEP = LOCAL_SIZE / K_TILE_VEC4S;
const int B_LOADS = (B_SIZE + LOCAL_SIZE - 1) / LOCAL_SIZE, B_ROW_STEP = LOCAL_SIZE / TILE_VEC4S;
const int SUM_COUNT = THREAD_TILE_M * THREAD_TILE_VEC4S, PASS_SUMS = (SUM_COUNT + STORE_PASSES - 1) / STORE_PASSES,
    PASS_SIZE = PASS_SUMS * SLICE_SIZE;
const int PASS_STORES = (PASS_SIZE + LOCAL_SIZE - 1) / LOCAL_SIZE;
// Where registers allow, the epilogue's operands are prefetched, so that the multiplication hides their latency.
const bool PREFETCHES_OPERANDS = STORE_PASSES * PASS_STORES <= 3;

shared T4 shared_tiles[max(BUFFER_COUNT * (A_SIZE + B_SIZE), K_SLICES > 1 ? K_SLICES * PASS_SIZE : 0)];

int split_index, batch;
ivec2 tile_origin;  // the tile's first row and vec4 of columns

// Returns a lane's first row and vec4 in the tile. Adjacent lanes form 2 × 2 blocks, which halves the cost of a shared
// memory read.
ivec2 get_thread_offset(int lane) {
  const int pair = 2 - THREADS_M % 2;
  int row = peel(lane, pair);
  int column = peel(lane, THREADS_N);
  return ivec2(row + pair * lane, column);
}

// Returns the row and vec4 of the i-th result that this invocation stores in a pass.
ivec2 get_result_position(int pass, int i) {
  int sum = pass * PASS_SIZE + i * LOCAL_SIZE + LOCAL;
  ivec2 position = tile_origin + get_thread_offset(peel(sum, SLICE_SIZE));
  int n = peel(sum, THREAD_TILE_VEC4S);
  return position + ivec2(sum * THREADS_M, n * THREADS_N);
}

Prefetched prefetched[STORE_PASSES][PASS_STORES];

void prefetch_pass(int pass) {
  for (int i = 0; i < PASS_STORES; i++) {
    ivec2 position = get_result_position(pass, i);
    prefetched[pass][i] = prefetch_operands(batch, position.x, position.y);
  }
}

// The next K tile is prefetched into registers while the current one is multiplied.
int a_row, a_vec4, b_row;
Row a_rows[A_LOADS];
Column b_column;
KIndex k_index;
T4 next_a[A_LOADS], next_b[B_LOADS];

void load_k_tile(int start) {
  k_index = locate_k(start + a_vec4);
  for (int i = 0; i < B_LOADS; i++) {
    next_b[i] = load_b(b_column, 4 * start + min(b_row + i * B_ROW_STEP, 4 * K_TILE_VEC4S - 1));
  }
  for (int i = 0; i < A_LOADS; i++) next_a[i] = load_a(a_rows[i], k_index);
}

void store_shared_k_tile(int start, int base) {
  for (int i = 0; i < B_LOADS; i++) {
    int k = b_row + i * B_ROW_STEP;
    T4 v = 4 * start + k < k_size ? FINISH_B(next_b[i]) : T4(0);
    if ((i + 1) * LOCAL_SIZE <= B_SIZE || k < 4 * K_TILE_VEC4S) {
      shared_tiles[base + A_SIZE + LOCAL + i * LOCAL_SIZE] = v;
    }
  }
  for (int i = 0; i < A_LOADS; i++) {
    int row = a_row + i * A_ROW_STEP;
    T4 v = HAS_A(a_rows[i], k_index) ? FINISH_A(next_a[i]) : T4(0);
    if ((i + 1) * A_ROW_STEP <= TILE_M || row < TILE_M) shared_tiles[base + row * A_STRIDE + a_vec4] = v;
  }
}

void main() {
  split_index = GROUP;
  tile_origin.y = TILE_VEC4S * peel(split_index, column_tile_count);
  tile_origin.x = TILE_M * peel(split_index, row_tile_count);
  batch = peel(split_index, batch_count);
  int slice = LOCAL;
  int lane = peel(slice, SLICE_SIZE);
  ivec2 thread_offset = get_thread_offset(lane);

  a_row = b_row = LOCAL;
  a_vec4 = peel(a_row, K_TILE_VEC4S);
  b_column = locate_column(batch, tile_origin.y + peel(b_row, TILE_VEC4S));
  for (int i = 0; i < A_LOADS; i++) {
    a_rows[i] = locate_row(batch, min(tile_origin.x + min(a_row + i * A_ROW_STEP, TILE_M - 1), row_count - 1));
  }
  int start = split_index * split_vec4_count, end = min(start + split_vec4_count, k_vec4_count), base = 0;
  load_k_tile(start);
  for (int pass = 0; pass < (PREFETCHES_OPERANDS ? STORE_PASSES : 0); pass++) prefetch_pass(pass);

  T4 sums[SUM_COUNT];
  for (int i = 0; i < SUM_COUNT; i++) sums[i] = T4(0);
  while (true) {
    store_shared_k_tile(start, base);
    start += k_tile_step;  // K_TILE_VEC4S as a uniform, which prevents unrolling of this loop
    // Unconditional and before the barrier, even past the end of K: otherwise the compiler moves the loads after the
    // arithmetic.
    load_k_tile(start);
    barrier();
    for (int s = 0; s < SLICE_VEC4S; s++) {
      int k_vec4 = slice * SLICE_VEC4S + s;
      T4 a[THREAD_TILE_M];
      for (int m = 0; m < THREAD_TILE_M; m++) {
        a[m] = shared_tiles[base + (thread_offset.x + m * THREADS_M) * A_STRIDE + k_vec4];
      }
      for (int k = 0; k < A_LANES; k++) {
        for (int n = 0; n < THREAD_TILE_VEC4S; n++) {
          T4 b = shared_tiles[base + A_SIZE + (4 * k_vec4 + k) * TILE_VEC4S + thread_offset.y + n * THREADS_N];
          for (int m = 0; m < THREAD_TILE_M; m++) sums[m * THREAD_TILE_VEC4S + n] += a[m][k] * b;
        }
      }
    }
    if (start >= end) break;
    if (BUFFER_COUNT == 2) base = A_SIZE + B_SIZE - base;
    else barrier();
  }

  for (int pass = 0; pass < STORE_PASSES; pass++) {
    if (!PREFETCHES_OPERANDS) prefetch_pass(pass);
#if K_SLICES > 1
    barrier();
    for (int i = 0; i < PASS_SUMS; i++) {
      shared_tiles[slice * PASS_SIZE + i * SLICE_SIZE + lane] = sums[min(pass * PASS_SUMS + i, SUM_COUNT - 1)];
    }
    barrier();
#endif
    for (int i = 0; i < PASS_STORES; i++) {
      int index = LOCAL + i * LOCAL_SIZE, size = min(PASS_SIZE, SUM_COUNT * SLICE_SIZE - pass * PASS_SIZE);
      if ((i + 1) * LOCAL_SIZE <= size || index < size) {
#if K_SLICES > 1
        T4 sum = shared_tiles[index];
        for (int s = 1; s < K_SLICES; s++) sum += shared_tiles[s * PASS_SIZE + index];
#else
        T4 sum = sums[min(pass * PASS_SUMS + i, SUM_COUNT - 1)];
#endif
        ivec2 position = get_result_position(pass, i);
        store_sum(split_index, batch, position.x, position.y, sum, prefetched[pass][i]);
      }
    }
  }
}
