// y[o, c, i] = x[1] where indices[o, i] is c or c - depth, and x[0] elsewhere.
// Defines and threads: see lookup.glsl and indices.glsl.

#include "indexing/indices.glsl"

int get_source_index(int element) {
  int i = peel(element, inner_size), c = peel(element, depth), index = load_index(element * inner_size.value + i);
  return int(index == c) | int(index == c - depth.value);
}

#include "indexing/lookup.glsl"
