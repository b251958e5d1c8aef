// MASKED_LOADS(a) declares a_load_if(valid, index) and a_load4_if, which return zero where `valid` is false.
// They always load, and mask the bits: behind a branch or a `?:`, each load would wait for the previous one.

#define MASKED_LOADS(t) \
  t##_t t##_load_if(bool valid, int index) { \
    return t##_decode(t##_bits(index * int(valid)) & (t##_raw(0) - t##_raw(valid))); \
  } \
  t##_t4 t##_load4_if(bool valid, int index) { \
    t##_raw4 bits = t##_bits4(index * int(valid)) & (t##_raw(0) - t##_raw(valid)); \
    return t##_t4(t##_decode(bits.x), t##_decode(bits.y), t##_decode(bits.z), t##_decode(bits.w)); \
  }
