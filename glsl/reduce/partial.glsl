// The partial result of a reduction: a value and, in an arg reduction, its index.
// Defines: acc_t; IS_FLOAT; ARG_REDUCTION; SELECT_LAST_INDEX, if the last of equal values wins; SCALED_SUM, for a
//   float32 mean.
// Expressions: `identity`, and `combine` or, in an arg reduction, `is_more_extreme`.

#include "lib/scaled_sum.glsl"

// NVIDIA would compile `?:` to a branch, and GLSL 4.3 has no mix for integers.
#define SELECT_BITS(type, condition, a, b) ((b) ^ (((a) ^ (b)) & type(-int(condition))))
#if IS_FLOAT
#define SELECT_VALUE(condition, a, b) mix(b, a, condition)
#else
#define SELECT_VALUE(condition, a, b) SELECT_BITS(acc_t, condition, a, b)
#endif

#if ARG_REDUCTION
struct Partial { acc_t value; int index; };

Partial make_partial(acc_t value, int index) { return Partial(value, index); }

Partial select_partial(bool condition, Partial a, Partial b) {
  return Partial(SELECT_VALUE(condition, a.value, b.value), SELECT_BITS(int, condition, a.index, b.index));
}

Partial merge_partials(Partial a, Partial b) {
  uint wins_tie = uint(SELECT_LAST_INDEX != 0 ? a.index > b.index : a.index < b.index);
  return select_partial(is_more_extreme(a.value, b.value) + wins_tie > is_more_extreme(b.value, a.value), a, b);
}
#elif SCALED_SUM
struct Partial { float value, scaled_sum; };

Partial make_partial(float value, int index) { return Partial(value, value * SUM_SCALE); }

Partial select_partial(bool condition, Partial a, Partial b) {
  return Partial(mix(b.value, a.value, condition), mix(b.scaled_sum, a.scaled_sum, condition));
}

Partial merge_partials(Partial a, Partial b) {
  precise float scaled_sum = a.scaled_sum + b.scaled_sum;
  return Partial(a.value + b.value, scaled_sum);
}
#else
struct Partial { acc_t value; };

Partial make_partial(acc_t value, int index) { return Partial(value); }
Partial select_partial(bool condition, Partial a, Partial b) { return Partial(SELECT_VALUE(condition, a.value, b.value)); }
Partial merge_partials(Partial a, Partial b) { return Partial(combine(a.value, b.value)); }
#endif

Partial make_identity() { return make_partial(identity(acc_t(0), acc_t(0)), SELECT_LAST_INDEX != 0 ? -1 : 0x7fffffff); }
