// Copies x, which is read through its strides, into y. Padding lanes of y become zero.
// Defines: those of index_map.glsl.
// Threads: see vec4_main.glsl.

#include "lib/unroll.glsl"
#include "strided/index_map.glsl"
#include <sources>

y_t4 compute_vec4(inout int vec4_index) {
  IndexMap map = make_index_map(vec4_index);
  return MASK_INVALID(map, x_fetch(vec4_index, map));
}

#include "strided/vec4_main.glsl"
