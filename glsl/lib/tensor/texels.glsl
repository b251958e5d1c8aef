// Template: the raw bits of a tensor in a 2-D image or, if row_length is 0, in a buffer texture.
// Binding it with an integer format preserves every bit, whatever the texture's own format.

#if $row_length
layout($format, binding = $unit) $qualifiers uniform uimage2D ${x}_image;
// A GPU stores an image in tall blocks, whose 32-byte sectors span two rows. Texels zigzag down strips that are 32 bytes
// wide and 128 rows tall, so that elements that are adjacent in the tensor are close in memory.
ivec2 ${x}_texel(int t) {
  const int SHIFT = $bits == 8 ? 3 : $bits == 16 ? 2 : 1, STRIP = 1 << SHIFT;
  int column = (t >> 1 & (STRIP - 1)) | (t >> 7 & ($row_length - STRIP));
  return ivec2(column, (t & 1) | (t >> SHIFT & 126) | (int(uint(t) / ${row_length}u) & -128));
}
#else
layout($format, binding = $unit) $qualifiers uniform uimageBuffer ${x}_image;
int ${x}_texel(int t) { return t; }
#endif
#if $scalar_stores
layout($scalar_format, binding = $scalar_unit) uniform uimageBuffer ${x}_scalars;
#endif

#if $bits == 64
u64vec2 ${x}_pair(int t) {
  uvec4 words = imageLoad(${x}_image, ${x}_texel(t));
  return u64vec2(packUint2x32(words.xy), packUint2x32(words.zw));
}
uint64_t ${x}_bits(int i) {
  u64vec2 pair = ${x}_pair(i >> 1);
  return (i & 1) == 0 ? pair.x : pair.y;
}
u64vec4 ${x}_bits4(int q) { return u64vec4(${x}_pair(2 * q), ${x}_pair(2 * q + 1)); }
#if $writes
void ${x}_set_bits4(int q, u64vec4 v) {
  imageStore(${x}_image, ${x}_texel(2 * q), uvec4(unpackUint2x32(v.x), unpackUint2x32(v.y)));
  imageStore(${x}_image, ${x}_texel(2 * q + 1), uvec4(unpackUint2x32(v.z), unpackUint2x32(v.w)));
}
#endif
#if $scalar_stores
void ${x}_set_bits(int i, uint64_t v) { imageStore(${x}_scalars, i, unpackUint2x32(v).xyxy); }
#endif

#elif $bits == 8
#define ${x}_has_packed8
uint ${x}_packed8(int q) { return imageLoad(${x}_image, ${x}_texel(q)).x; }
uvec4 ${x}_bits4(int q) { return unpack_uint8x4(${x}_packed8(q)); }
uint ${x}_bits(int i) { return ${x}_packed8(i >> 2) >> (8 * i & 31) & 0xffu; }
#if $writes
void ${x}_set_bits4(int q, uvec4 v) { imageStore(${x}_image, ${x}_texel(q), uvec4(pack_uint8x4(v))); }
#endif

#elif $bits == 16
#define ${x}_has_packed16
uvec2 ${x}_packed16(int q) { return imageLoad(${x}_image, ${x}_texel(q)).xy; }
uvec4 ${x}_bits4(int q) { return unpack_uint16x4(${x}_packed16(q)); }
uint ${x}_bits(int i) {
  uvec2 words = ${x}_packed16(i >> 2);
  return ((i & 2) == 0 ? words.x : words.y) >> (16 * i & 31) & 0xffffu;
}
#if $writes
void ${x}_set_bits4(int q, uvec4 v) { imageStore(${x}_image, ${x}_texel(q), pack_uint16x4(v).xyxy); }
#endif

#else
uvec4 ${x}_bits4(int q) { return imageLoad(${x}_image, ${x}_texel(q)); }
uint ${x}_bits(int i) {
  uvec4 texel = ${x}_bits4(i >> 2);
  uvec2 pair = (i & 2) == 0 ? texel.xy : texel.zw;
  return (i & 1) == 0 ? pair.x : pair.y;
}
#if $writes
void ${x}_set_bits4(int q, uvec4 v) { imageStore(${x}_image, ${x}_texel(q), v); }
#endif
#endif

#if $scalar_stores && $bits < 64
void ${x}_set_bits(int i, uint v) { imageStore(${x}_scalars, i, uvec4(v)); }
#if $bits == 32
uint ${x}_atomic_add(int i, uint v) { return imageAtomicAdd(${x}_scalars, i, v); }
uint ${x}_atomic_max(int i, uint v) { return imageAtomicMax(${x}_scalars, i, v); }
uint ${x}_atomic_compare_swap(int i, uint expected, uint v) { return imageAtomicCompSwap(${x}_scalars, i, expected, v); }
#endif
#endif
