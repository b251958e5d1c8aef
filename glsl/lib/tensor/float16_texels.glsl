// Template: a float16 tensor that is only read, through a buffer texture. The texture's format decodes it, which
// llvmpipe does several times faster than unpackHalf2x16.

layout(rgba16f, binding = $unit) $qualifiers uniform imageBuffer ${x}_image;

#define ${x}_is_decoded
vec4 ${x}_decoded4(int q) { return imageLoad(${x}_image, q); }
float ${x}_decoded(int i) {
  vec4 texel = ${x}_decoded4(i >> 2);
  vec2 pair = (i & 2) == 0 ? texel.xy : texel.zw;
  return (i & 1) == 0 ? pair.x : pair.y;
}
uint ${x}_bits(int i) { return float16_bits(${x}_decoded(i)); }
uvec4 ${x}_bits4(int q) {
  vec4 v = ${x}_decoded4(q);
  return uvec4(float16_bits(v.x), float16_bits(v.y), float16_bits(v.z), float16_bits(v.w));
}
