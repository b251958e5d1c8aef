// y = expression(sources), where each source is read through its own strides. Padding lanes of y become zero.
// Defines: VEC4S_PER_THREAD; HAS_64_BIT_INPUT; and those of strided/index_map.glsl.
// Threads: a workgroup writes VEC4S_PER_THREAD * LOCAL_SIZE consecutive vec4s of y, and its invocations interleave.

#include "lib/unroll.glsl"
#include "strided/index_map.glsl"
#include <sources>
#include <expression>

int get_vec4_index(int j) { return (GROUP * VEC4S_PER_THREAD + j) * LOCAL_SIZE + LOCAL; }

Operands load_operands(int j, out bvec4 valid) {
  int vec4_index = min(get_vec4_index(j), vec4_count - 1);
  IndexMap index_map = make_index_map(vec4_index);
  valid = index_map.valid;
  return fetch_operands(vec4_index, index_map);
}

void store_result(int j, Operands operands, bvec4 valid) {
  y_t4 value = compute_result(operands);
  for (int k = 0; k < 4; k++) value[k] = valid[k] ? value[k] : y_t(0);
  if (get_vec4_index(j) < vec4_count) y_store4(get_vec4_index(j), value);
}

void main() {
  bvec4 valid[VEC4S_PER_THREAD];
#if HAS_64_BIT_INPUT
  // NVIDIA narrows the doubles in an array of structs.
  for (int j = 0; j < VEC4S_PER_THREAD; j++) {
    Operands operands = load_operands(j, valid[j]);
    store_result(j, operands, valid[j]);
  }
#else
  // An expression may branch, and no load_operands moves across a branch. So all loads come first, and are in flight together.
  Operands operands[VEC4S_PER_THREAD];
  for (int j = 0; j < VEC4S_PER_THREAD; j++) operands[j] = load_operands(j, valid[j]);
  for (int j = 0; j < VEC4S_PER_THREAD; j++) store_result(j, operands[j], valid[j]);
#endif
}
