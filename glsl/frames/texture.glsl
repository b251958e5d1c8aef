// An application's 2-D texture as `x`, to read, or as `y`, to write. Texels hold the tensor's own values: 0 to 255
// for RGBA8.
// Defines: the types texel_t, sampler_t and image_t; TEXTURE_MAX, the largest value of a normalised format, else 1;
// TEXTURE_HALF, if the format is float16.

#ifdef x_unit
layout(binding = x_unit) uniform sampler_t x_texture;

texel_t texture_load(ivec2 coord) {
  // texelFetch would decode sRGB, regardless of the sampler's state.
  texel_t value = textureLod(x_texture, (vec2(coord) + 0.5) / vec2(textureSize(x_texture, 0)), 0.0);
#if TEXTURE_MAX > 1
  value = roundEven(value * TEXTURE_MAX);
#endif
  return value;
}
#endif

#ifdef y_unit
layout(binding = y_unit) writeonly uniform image_t y_texture;

void texture_store(ivec2 coord, texel_t value) {
#if TEXTURE_MAX > 1
  value /= TEXTURE_MAX;
#elif TEXTURE_HALF
  // A store may truncate, so round first. NVIDIA would optimise away packing and unpacking.
  uvec4 bits = floatBitsToUint(value);
  vec4 normal = uintBitsToFloat((bits + 0xfffu + ((bits >> 13) & 1u)) & ~0x1fffu);
  normal = mix(normal, sign(normal) * INFINITY, greaterThan(abs(normal), vec4(65504.0)));
  vec4 subnormal = roundEven(value * 16777216.0) / 16777216.0;
  value = mix(mix(normal, subnormal, lessThan(abs(value), vec4(1.0 / 16384.0))), value, isnan(value));
#endif
  imageStore(y_texture, coord, value);
}
#endif
