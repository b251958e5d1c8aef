// Combines each element of x with its updates: individually up to the next chunk boundary, then with the partial
// results of whole chunks.
// Defines: see scatter_accumulator.glsl.
// Threads: one for each element. A workgroup stores its results together, as vec4s.

#include "indexing/scatter_accumulator.glsl"

shared y_t results[LOCAL_SIZE];

Accumulator load_partial(int index) {
#if MEAN
  return Accumulator(partials_load(2 * index), partials_load(2 * index + 1));
#else
  return Accumulator(partials_load(index));
#endif
}

#if MEAN
y_t compute_mean(Accumulator total, int term_count) {
#if IS_FLOAT
  if (!isinf(total.first) && !isnan(total.first)) return total.first / y_t(term_count);
  precise y_t scaled = total.second / y_t(term_count);
  return scaled * OVERFLOW_SCALE;
#else
  // Long division of magnitudes. Complementing a negative sum and its quotient rounds down.
  int64_t high = total.first + (total.second >> 32), sign_mask = high >> 63;
  uint64_t upper = uint64_t(high ^ sign_mask), divisor = uint64_t(term_count);
  uint64_t lower = (upper % divisor) << 32 | uint64_t(uint(total.second ^ sign_mask));
  return y_t(((upper / divisor) << 32 | lower / divisor) ^ uint64_t(sign_mask));
#endif
}
#endif

y_t reduce_element(int element) {
  int row = element, i = peel(row, row_length), first = segments_load(2 * row), end = segments_load(2 * row + 1);
  y_t original = x_load(element);
  if (first == end) return original;
  int next_chunk = divide(first, chunk_size) + 1;
  Accumulator total = make_accumulator(original);
  for (int p = first; p < min(end, next_chunk * chunk_size.value); p++) accumulate(total, load_update(p, i));
  for (; next_chunk * chunk_size.value < end; next_chunk++) {
    accumulate(total, load_partial(next_chunk * row_length.value + i));
  }
#if MEAN
  return compute_mean(total, end - first + 1);
#else
  return total.first;
#endif
}

void main() {
  results[LOCAL] = reduce_element(min(THREAD, size - 1));
  barrier();
  if ((LOCAL & 3) == 0 && THREAD < size) {
    y_store4(THREAD >> 2, y_t4(results[LOCAL], results[LOCAL + 1], results[LOCAL + 2], results[LOCAL + 3]));
  }
}
