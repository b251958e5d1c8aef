// Accumulates updates that are sorted by target row: update p is row order[p] of `updates`, and its target is keys[p].
// segments[row] holds the first and the end p of each target row.
// Defines: MEAN; IS_FLOAT and IS_64_BIT, of the updates' type.

#include <expressions>

// A mean must not overflow where its sum would. Integers are summed as two 32-bit words, and floats twice, the second
// time scaled down.
struct Accumulator {
  partials_t first;
#if MEAN
  partials_t second;
#endif
};
const float OVERFLOW_SCALE = 4294967296.0;

Accumulator make_accumulator(updates_t value) {
#if !MEAN
  return Accumulator(value);
#elif IS_FLOAT
  return Accumulator(value, value * (1.0 / OVERFLOW_SCALE));
#elif IS_64_BIT
  return Accumulator(int64_t(value >> 32), int64_t(uint(value)));
#else
  return Accumulator(packInt2x32(ivec2(-int(value < updates_t(0)))), packInt2x32(ivec2(value, 0)));
#endif
}

void accumulate(inout Accumulator total, Accumulator other) {
  total.first = combine(total.first, other.first);
#if MEAN
  total.second = combine(total.second, other.second);
#endif
}

Accumulator load_update(int p, int i) { return make_accumulator(updates_load(order_load(p) * row_length.value + i)); }
