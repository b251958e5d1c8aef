// Template: typed loads and stores on top of a tensor's raw bits.

#define ${x}_t $type
#define ${x}_t4 $type4
#if $bits == 64
#define ${x}_raw uint64_t
#define ${x}_raw4 u64vec4
#else
#define ${x}_raw uint
#define ${x}_raw4 uvec4
#endif

#if $is_float && $bits == 64
double ${x}_decode(uint64_t b) { return packDouble2x32(unpackUint2x32(b)); }
uint64_t ${x}_encode(double v) { return packUint2x32(unpackDouble2x32(v)); }
#elif $is_float && $bits == 32
float ${x}_decode(uint b) { return uintBitsToFloat(b); }
uint ${x}_encode(float v) { return floatBitsToUint(v); }
#elif $is_float
float ${x}_decode(uint b) { return unpackHalf2x16(b).x; }
uint ${x}_encode(float v) { return float16_bits(v); }
#elif $bits < 32
$type ${x}_decode(uint b) { return bitfieldExtract($type(b), 0, $bits); }
uint ${x}_encode($type v) { return bitfieldExtract(uint(v), 0, $bits); }
#else
$type ${x}_decode(${x}_raw b) { return $type(b); }
${x}_raw ${x}_encode($type v) { return ${x}_raw(v); }
#endif

#ifdef ${x}_is_decoded
float ${x}_load(int i) { return ${x}_decoded(i); }
vec4 ${x}_load4(int q) { return ${x}_decoded4(q); }
#else
$type ${x}_load(int i) { return ${x}_decode(${x}_bits(i)); }
#if $is_float && defined(${x}_has_packed16)
// Decoding waits for the load. To hide that latency, a kernel calls the two functions separately.
#define ${x}_has_split_load4
vec4 ${x}_start_load4(int q) { return vec4(uintBitsToFloat(${x}_packed16(q)), 0, 0); }
vec4 ${x}_finish_load4(vec4 v) {
  return vec4(unpackHalf2x16(floatBitsToUint(v.x)), unpackHalf2x16(floatBitsToUint(v.y)));
}
$type4 ${x}_load4(int q) { return ${x}_finish_load4(${x}_start_load4(q)); }
#else
$type4 ${x}_load4(int q) {
  ${x}_raw4 b = ${x}_bits4(q);
  return $type4(${x}_decode(b.x), ${x}_decode(b.y), ${x}_decode(b.z), ${x}_decode(b.w));
}
#endif
#endif
#if $writes
void ${x}_store4(int q, $type4 v) {
  ${x}_set_bits4(q, ${x}_raw4(${x}_encode(v.x), ${x}_encode(v.y), ${x}_encode(v.z), ${x}_encode(v.w)));
}
#if $scalar_stores
void ${x}_store(int i, $type v) { ${x}_set_bits(i, ${x}_encode(v)); }
#endif
#endif
