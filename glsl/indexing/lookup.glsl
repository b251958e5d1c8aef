// Completes a shader that defines `int get_source_index(int element)`: y[element] = x[that index], bit for bit.
// Where the index is negative, y gets zero or the value of `fallback`.
// Defines: ALIGNED, if whole vec4s move; one of FALLBACK_ZERO, FALLBACK_SCALAR and FALLBACK_TENSOR.
// Threads: see strided/vec4_main.glsl.

#include "lib/unroll.glsl"

y_t4 compute_vec4(inout int vec4_index) {
  // No load is skipped, since a branch would serialize them.
#if ALIGNED
  ivec4 sources = ivec4(get_source_index(4 * vec4_index));
  y_t4 value = x_load4(max(sources.x, 0) >> 2);
#else
  ivec4 elements = min(4 * vec4_index + ivec4(0, 1, 2, 3), size - 1);
  ivec4 sources = ivec4(
      get_source_index(elements.x), get_source_index(elements.y),
      get_source_index(elements.z), get_source_index(elements.w));
  elements = max(sources, 0);
  y_t4 value = y_t4(x_load(elements.x), x_load(elements.y), x_load(elements.z), x_load(elements.w));
#endif
#if defined(FALLBACK_TENSOR)
  y_t4 default_value = fallback_load4(vec4_index);
#elif defined(FALLBACK_SCALAR)
  y_t4 default_value = y_t4(fallback_load(0));
#else
  y_t4 default_value = y_t4(0);
#endif
  return value + (default_value - value) * y_t4(uvec4(lessThan(sources, ivec4(0))));
}

#include "strided/vec4_main.glsl"
