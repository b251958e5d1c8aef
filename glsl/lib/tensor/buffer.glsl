// Template: the raw bits of a tensor in an SSBO.

#define ${x}_binding $unit

#if $bits == 64
layout(std430, binding = $unit) $qualifiers buffer ${x}_word_block { uvec2 ${x}_words[]; };
uint64_t ${x}_bits(int i) { return packUint2x32(${x}_words[i]); }
#if $has_vector_block
layout(std430, binding = $unit) $qualifiers buffer ${x}_pair_block { u64vec2 ${x}_pairs[]; };
u64vec4 ${x}_bits4(int q) { return u64vec4(${x}_pairs[2 * q], ${x}_pairs[2 * q + 1]); }
#else
u64vec4 ${x}_bits4(int q) {
  return u64vec4(${x}_bits(4 * q), ${x}_bits(4 * q + 1), ${x}_bits(4 * q + 2), ${x}_bits(4 * q + 3));
}
#endif
#if $writes
void ${x}_set_bits(int i, uint64_t v) { ${x}_words[i] = unpackUint2x32(v); }
void ${x}_set_bits4(int q, u64vec4 v) {
#if $has_vector_block
  ${x}_pairs[2 * q] = v.xy;
  ${x}_pairs[2 * q + 1] = v.zw;
#else
  for (int k = 0; k < 4; k++) ${x}_set_bits(4 * q + k, v[k]);
#endif
}
#endif

#elif $bits == 32
layout(std430, binding = $unit) $qualifiers buffer ${x}_word_block { uint ${x}_words[]; };
uint ${x}_bits(int i) { return ${x}_words[i]; }
#if $has_vector_block
layout(std430, binding = $unit) $qualifiers buffer ${x}_vec4_block { uvec4 ${x}_vec4_data[]; };
uvec4 ${x}_bits4(int q) { return ${x}_vec4_data[q]; }
#else
uvec4 ${x}_bits4(int q) {
  return uvec4(${x}_words[4 * q], ${x}_words[4 * q + 1], ${x}_words[4 * q + 2], ${x}_words[4 * q + 3]);
}
#endif
#if $writes
void ${x}_set_bits(int i, uint v) { ${x}_words[i] = v; }
uint ${x}_atomic_add(int i, uint v) { return atomicAdd(${x}_words[i], v); }
uint ${x}_atomic_max(int i, uint v) { return atomicMax(${x}_words[i], v); }
uint ${x}_atomic_compare_swap(int i, uint expected, uint v) { return atomicCompSwap(${x}_words[i], expected, v); }
#if $has_vector_block
void ${x}_set_bits4(int q, uvec4 v) { ${x}_vec4_data[q] = v; }
#else
void ${x}_set_bits4(int q, uvec4 v) { for (int k = 0; k < 4; k++) ${x}_words[4 * q + k] = v[k]; }
#endif
#endif

#else
layout(std430, binding = $unit) $qualifiers buffer ${x}_word_block { uint ${x}_words[]; };
const int ${x}_word_shift = $bits == 16 ? 1 : 2;
int ${x}_bit_offset(int i) { return i * $bits & 31; }
uint ${x}_bits(int i) { return ${x}_words[i >> ${x}_word_shift] >> ${x}_bit_offset(i) & (1u << $bits) - 1u; }
#if $bits == 8
#define ${x}_has_packed8
uint ${x}_packed8(int q) { return ${x}_words[q]; }
uvec4 ${x}_bits4(int q) { return unpack_uint8x4(${x}_packed8(q)); }
#elif $has_vector_block
layout(std430, binding = $unit) $qualifiers buffer ${x}_vec4_block { uvec2 ${x}_vec4_data[]; };
#define ${x}_has_packed16
uvec2 ${x}_packed16(int q) { return ${x}_vec4_data[q]; }
uvec4 ${x}_bits4(int q) { return unpack_uint16x4(${x}_packed16(q)); }
#else
uvec4 ${x}_bits4(int q) { return unpack_uint16x4(uvec2(${x}_words[2 * q], ${x}_words[2 * q + 1])); }
#endif
#if $writes
// Other invocations may write the rest of the word.
void ${x}_set_bits(int i, uint v) {
  atomicAnd(${x}_words[i >> ${x}_word_shift], ~(((1u << $bits) - 1u) << ${x}_bit_offset(i)));
  atomicOr(${x}_words[i >> ${x}_word_shift], v << ${x}_bit_offset(i));
}
void ${x}_set_bits4(int q, uvec4 v) {
#if $bits == 8
  ${x}_words[q] = pack_uint8x4(v);
#elif $has_vector_block
  ${x}_vec4_data[q] = pack_uint16x4(v);
#else
  for (int k = 0; k < 2; k++) ${x}_words[2 * q + k] = pack_uint16x4(v)[k];
#endif
}
#endif
#endif
