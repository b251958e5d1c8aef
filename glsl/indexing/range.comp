// y[i] = start + i * step, where each scalar is passed as the two 32-bit words of its bit pattern.
// Defines: IS_FLOAT; IS_64_BIT.
// Threads: see strided/vec4_main.glsl.

y_t decode_words(uint low, uint high) {
#if IS_64_BIT
  return y_decode(packUint2x32(uvec2(low, high)));
#elif IS_FLOAT
  return uintBitsToFloat(low);
#else
  return low;
#endif
}

y_t4 compute_vec4(inout int vec4_index) {
  y_t4 i = y_t4(4 * vec4_index + ivec4(0, 1, 2, 3));
  // Not fused, so that the result is the same on every driver and on the host.
  precise y_t4 value = decode_words(start_words[0], start_words[1]) + i * decode_words(step_words[0], step_words[1]);
  return value;
}

#include "strided/vec4_main.glsl"
