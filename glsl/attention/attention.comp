// y = softmax(score(q k^T, operands)) v for each head, without storing the scores. Keys are processed in tiles; each
// query keeps its running maximum score, and rescales its sums when that grows. Two powers of two keep partial results
// in range: `query_scale` scales q down before the dot products, and `weight_scale` limits a query's total weight to 1.
// Defines: KEY_VEC4S and VALUE_VEC4S in a head; ROWS, the queries of each invocation; BATCH_RANK; OPERANDS of the
//   score, up to 2; ALIGNED, if heads consist of whole stored vec4s; KEY_UNROLL, which divides KEY_VEC4S;
//   HAS_ROW_FLAGS, if `flag` marks the queries whose weights are zero; ZERO_FULLY_MASKED, if those are the queries
//   whose scores are all -inf; ROUND_WEIGHTS, if the normalised weights are rounded to float16.
// Threads: a workgroup computes QUERIES queries of one head. Sixteen invocations share ROWS queries: each scores four
//   keys of a tile, and then sums every sixteenth vec4 of the values.

#include "lib/unroll.glsl"
#include <expressions>

#define KEY_TILE 64
#define VALUE_UNROLL 4
#define QUERIES (LOCAL_SIZE / 16 * ROWS)
// Adjacent invocations share a key, and those 2 apart share a query: NVIDIA then reads shared vec4s twice as fast.
#define COLUMN ((LOCAL >> 1) & 15)
#define ROW(r) ((r) * (LOCAL_SIZE / 16) + (LOCAL >> 5) * 2 + (LOCAL & 1))
#define MAX_VEC4S (KEY_VEC4S > VALUE_VEC4S ? KEY_VEC4S : VALUE_VEC4S)
// Rows are padded, so that adjacent ones are in different banks.
#define PITCH (MAX_VEC4S | 1)
#define QUERY_PITCH (KEY_VEC4S | 1)
#define ROW_PITCH 20
#define LOADS(rows, vec4_count) (((rows) * (vec4_count) + LOCAL_SIZE - 1) / LOCAL_SIZE)
#define SUMS ((VALUE_VEC4S + 15) / 16)
#define LOWEST uintBitsToFloat(0xff7fffffu)

shared vec4 queries[QUERIES * QUERY_PITCH];
shared vec4 tile[KEY_TILE * PITCH];  // keys, then values
shared vec4 weights[QUERIES * ROW_PITCH];
shared float shared_partials[QUERIES * ROW_PITCH];  // one value from each invocation that shares a query

// For q, k, v, y, each operand and the flag, `strides` holds an offset and the batch, row and column strides.
#define TENSORS (4 + OPERANDS + HAS_ROW_FLAGS)
#define STRIDE(tensor, axis) strides[(tensor) * (BATCH_RANK + 3) + (axis)]
int base_offsets[TENSORS];

int compute_index(int tensor, int row, int column) {
  return base_offsets[tensor] + row * STRIDE(tensor, BATCH_RANK + 1) + column * STRIDE(tensor, BATCH_RANK + 2);
}

// Rows past the end repeat the last, so that no load is conditional. Columns past the end are zero.
#if ALIGNED
#define LOAD(x, tensor, row, vec4_index, width) x##_load4(compute_index(tensor, row, 4 * vec4_index) >> 2)
#else
#define LANE(x, tensor, row, column, width) x##_load(compute_index(tensor, row, min(column, width - 1)))
#define LOAD(x, tensor, row, vec4_index, width) mix(vec4(0), \
    vec4(LANE(x, tensor, row, 4 * vec4_index, width), LANE(x, tensor, row, 4 * vec4_index + 1, width), \
         LANE(x, tensor, row, 4 * vec4_index + 2, width), LANE(x, tensor, row, 4 * vec4_index + 3, width)), \
    lessThan(4 * vec4_index + ivec4(0, 1, 2, 3), ivec4(width)))
#endif
#define FETCH(target, x, tensor, first, rows, count, vec4_count, width) \
  for (int i = 0; i < LOADS(rows, vec4_count); i++) { \
    int row = LOCAL + i * LOCAL_SIZE, vec4_index = peel(row, vec4_count); \
    target[i] = LOAD(x, tensor, min(first + row, count - 1), vec4_index, width); \
  }
#define STORE_SHARED(target, source, rows, valid_rows, vec4_count, pitch) \
  for (int i = 0; i < LOADS(rows, vec4_count); i++) { \
    int row = LOCAL + i * LOCAL_SIZE, vec4_index = peel(row, vec4_count); \
    if ((rows * vec4_count) % LOCAL_SIZE == 0 || row < rows) { \
      target[row * pitch + vec4_index] = mix(vec4(0), source[i], bvec4(row < valid_rows)); \
    } \
  }

int first_query;
vec4 fetched[LOADS(KEY_TILE, MAX_VEC4S)];
vec4 sums[ROWS][SUMS];
float maxima[ROWS], totals[ROWS];  // `totals` covers only this invocation's keys

void score_tile(int first_key, out vec4 scores[ROWS]) {
#define OPERAND(x, tensor) x##_t x[ROWS][4]; \
  for (int r = 0; r < ROWS; r++) for (int j = 0; j < 4; j++) x[r][j] = x##_load( \
      compute_index(tensor, min(first_query + ROW(r), query_count - 1), \
                    min(first_key + COLUMN + 16 * j, key_count - 1)));
#if OPERANDS == 0
#define ARGUMENTS(product) product
#elif OPERANDS == 1
  OPERAND(x1, 4)
#define ARGUMENTS(product) product, x1[r][j]
#else
  OPERAND(x1, 4)
  OPERAND(x2, 5)
#define ARGUMENTS(product) product, x1[r][j], x2[r][j]
#endif
  for (int r = 0; r < ROWS; r++) scores[r] = vec4(0);
  for (int start = 0; 4 * start < key_size; start += KEY_UNROLL) {
    for (int u = 0; u < KEY_UNROLL; u++) {
      vec4 keys[4], query_vec4s[ROWS];
      for (int j = 0; j < 4; j++) keys[j] = tile[(COLUMN + 16 * j) * PITCH + start + u];
      for (int r = 0; r < ROWS; r++) query_vec4s[r] = queries[ROW(r) * QUERY_PITCH + start + u];
      for (int c = 0; c < 4; c++) {
        vec4 key_components = vec4(keys[0][c], keys[1][c], keys[2][c], keys[3][c]);
        for (int r = 0; r < ROWS; r++) scores[r] = fma(vec4(query_vec4s[r][c]), key_components, scores[r]);
      }
    }
  }
  for (int r = 0; r < ROWS; r++) {
    for (int j = 0; j < 4; j++) scores[r][j] = score(ARGUMENTS(scores[r][j] * product_scale));
    scores[r] = mix(vec4(-INFINITY), scores[r], lessThan(first_key + COLUMN + ivec4(0, 16, 32, 48), ivec4(key_count)));
  }
}

float reduce_max(vec4 v) { return max(max(v.x, v.y), max(v.z, v.w)); }
void store_partial(int r, float value) { shared_partials[ROW(r) * ROW_PITCH + COLUMN] = value; }

vec4 load_partials(int r, int vec4_index) {
  int start = ROW(r) * ROW_PITCH + 4 * vec4_index;
  return vec4(
      shared_partials[start], shared_partials[start + 1], shared_partials[start + 2], shared_partials[start + 3]);
}

float sum_partials(int r) {
  return dot(load_partials(r, 0) + load_partials(r, 1) + load_partials(r, 2) + load_partials(r, 3), vec4(1));
}

#if ROUND_WEIGHTS
float final_totals[ROWS];  // of whole rows; 0 until `compute_final_totals` has finished

// The weights whose normalised values are float16 numbers. A fully masked row has a total of 0, and keeps its zeros.
vec4 round_weights(vec4 unrounded, float total) {
  vec4 rounded;
  for (int j = 0; j < 4; j++) {
    // The OR with a run-time zero keeps the compiler from merging the two conversions.
    rounded[j] = unpackHalf2x16(float16_bits(unrounded[j] / total) | uint(key_count >> 31)).x * total;
  }
  return mix(unrounded, rounded, bvec4(total > 0.0));
}
#endif

// The maximum drops a NaN score, but the total propagates it.
void update_weights(int r, vec4 scores) {
  float row_max = max(maxima[r], reduce_max(
      max(max(load_partials(r, 0), load_partials(r, 1)), max(load_partials(r, 2), load_partials(r, 3)))));
  float rescale = exp(maxima[r] - row_max);
  vec4 exponentials = exp(scores - row_max) * weight_scale;
#if ROUND_WEIGHTS
  weights[ROW(r) * ROW_PITCH + COLUMN] = round_weights(exponentials, final_totals[r]);
#else
  weights[ROW(r) * ROW_PITCH + COLUMN] = exponentials;
#endif
  maxima[r] = row_max;
  totals[r] = totals[r] * rescale + dot(exponentials, vec4(1));
  for (int s = 0; s < SUMS; s++) sums[r][s] *= rescale;
}

void accumulate_values(int first_key) {
  for (int start = 0; start < min(16, key_count - first_key); start += VALUE_UNROLL) {
    for (int u = 0; u < VALUE_UNROLL; u++) {
      vec4 row_weights[ROWS];
      for (int r = 0; r < ROWS; r++) row_weights[r] = weights[ROW(r) * ROW_PITCH + start + u];
      for (int j = 0; j < 4; j++) for (int s = 0; s < SUMS; s++) {
        vec4 values = tile[(start + u + 16 * j) * PITCH + min(COLUMN + 16 * s, VALUE_VEC4S - 1)];
        for (int r = 0; r < ROWS; r++) sums[r][s] = fma(vec4(row_weights[r][j]), values, sums[r][s]);
      }
    }
  }
}

// The sum of the values under zero weights: NaN where a value is not finite, and otherwise 0.
vec4 sum_with_zero_weights(int vec4_index) {
  vec4 sum = vec4(0);
  for (int key = 0; key < key_count; key++) {
    vec4 value = LOAD(v, 2, key, vec4_index, value_size);
    sum = mix(mix(sum, vec4(NAN), isnan(value)), vec4(NAN), isinf(value));
  }
  return sum;
}

void store_row(int r) {
  float total = sum_partials(r);
  bool is_undefined = isnan(total) || total == 0.0;  // the softmax of this row is all NaN
  for (int s = 0; s < SUMS; s++) {
    int query = first_query + ROW(r), column = 4 * (COLUMN + 16 * s);
    vec4 result = mix(sums[r][s] * (value_scale / total), vec4(NAN), bvec4(is_undefined));
    if (query >= query_count || column >= value_size) continue;
#if HAS_ROW_FLAGS
    bool is_zeroed = flag_load(compute_index(TENSORS - 1, query, 0)) != 0u;
#elif ZERO_FULLY_MASKED
    bool is_zeroed = total == 0.0;
#else
    bool is_zeroed = is_undefined && zero_nan_rows != 0;
#endif
    if (is_zeroed) result = total == 0.0 ? sums[r][s] : sum_with_zero_weights(column >> 2);
#if ALIGNED
    y_store4(compute_index(3, query, column) >> 2, result);
#else
    for (int c = 0; c < 4; c++) {
      if (column + c < value_size) y_store(compute_index(3, query, column + c), result[c]);
    }
#endif
  }
}

#if ROUND_WEIGHTS
// An extra pass over the keys, since rounding needs each row's final maximum and total. It starts and ends with the
// first key tile in `fetched`.
void compute_final_totals() {
  for (int r = 0; r < ROWS; r++) final_totals[r] = 0.0;
  for (int first_key = 0; first_key < key_count; first_key += KEY_TILE) {
    STORE_SHARED(tile, fetched, KEY_TILE, KEY_TILE, KEY_VEC4S, PITCH)
    int next_key = first_key + KEY_TILE < key_count ? first_key + KEY_TILE : 0;
    FETCH(fetched, k, 1, next_key, KEY_TILE, key_count, KEY_VEC4S, key_size)
    barrier();
    vec4 scores[ROWS];
    score_tile(first_key, scores);
    for (int r = 0; r < ROWS; r++) store_partial(r, reduce_max(scores[r]));
    barrier();
    for (int r = 0; r < ROWS; r++) update_weights(r, scores[r]);
  }
  barrier();
  for (int r = 0; r < ROWS; r++) store_partial(r, totals[r]);
  barrier();
  for (int r = 0; r < ROWS; r++) {
    final_totals[r] = sum_partials(r);
    totals[r] = 0.0;
  }
}
#endif

void main() {
  int head = GROUP;
  first_query = peel(head, query_groups) * QUERIES;
  for (int n = 0; n < TENSORS; n++) base_offsets[n] = STRIDE(n, 0);
  for (int axis = BATCH_RANK; axis > 0; axis--) {
    int coordinate = peel(head, batch_extents[axis - 1]);
    for (int n = 0; n < TENSORS; n++) base_offsets[n] += coordinate * STRIDE(n, axis);
  }
  for (int r = 0; r < ROWS; r++) {
    maxima[r] = LOWEST;
    totals[r] = 0.0;
    for (int s = 0; s < SUMS; s++) sums[r][s] = vec4(0);
  }
  vec4 fetched_queries[LOADS(QUERIES, KEY_VEC4S)];
  FETCH(fetched_queries, q, 0, first_query, QUERIES, query_count, KEY_VEC4S, key_size)
  FETCH(fetched, k, 1, 0, KEY_TILE, key_count, KEY_VEC4S, key_size)
  for (int i = 0; i < LOADS(QUERIES, KEY_VEC4S); i++) fetched_queries[i] *= query_scale;
  STORE_SHARED(queries, fetched_queries, QUERIES, QUERIES, KEY_VEC4S, QUERY_PITCH)
#if ROUND_WEIGHTS
  compute_final_totals();
#endif

  // Each tile is prefetched while the previous one is in use.
  for (int first_key = 0; first_key < key_count; first_key += KEY_TILE) {
    STORE_SHARED(tile, fetched, KEY_TILE, KEY_TILE, KEY_VEC4S, PITCH)
    FETCH(fetched, v, 2, first_key, KEY_TILE, key_count, VALUE_VEC4S, value_size)
    barrier();
    vec4 scores[ROWS];
    score_tile(first_key, scores);
    for (int r = 0; r < ROWS; r++) store_partial(r, reduce_max(scores[r]));
    barrier();
    STORE_SHARED(tile, fetched, KEY_TILE, key_count - first_key, VALUE_VEC4S, PITCH)
    FETCH(fetched, k, 1, first_key + KEY_TILE, KEY_TILE, key_count, KEY_VEC4S, key_size)
    for (int r = 0; r < ROWS; r++) update_weights(r, scores[r]);
    barrier();
    accumulate_values(first_key);
    barrier();
  }
  for (int r = 0; r < ROWS; r++) store_partial(r, totals[r]);
  barrier();
  for (int r = 0; r < ROWS; r++) store_row(r);
}
