// The layout of quantised weights. A packed group holds GROUP_K rows of four columns, as unsigned integers, and b is
// [batches, k_group_count, column vec4s] of such groups. `table` is [blocks along K, planes, batches, column vec4s] of
// vec4s. Plane 0 holds the scales, and plane 1 the zero points unless they are all equal.
// Defines: T4; IS_4BIT; BLOCKED, if there are several blocks along K; HAS_ZERO_POINTS, if there is a plane 1.

const int GROUP_K_SHIFT = 2 + IS_4BIT, GROUP_K = 1 << GROUP_K_SHIFT;

struct Scaling { T4 scale; T4 zero_points; };

Scaling load_scaling(int index, int k) {
#if BLOCKED
  index += divide(k, block_size) * (1 + HAS_ZERO_POINTS) * plane_stride;
#endif
#if HAS_ZERO_POINTS
  return Scaling(table_load4(index), table_load4(index + plane_stride));
#else
  return Scaling(table_load4(index), T4(zero_point));
#endif
}

// Four values from the low bits of a word.
uvec4 unpack_values(uint word) {
  const uint bits = IS_4BIT != 0 ? 4u : 8u;
  return (uvec4(word) >> (bits * uvec4(0, 1, 2, 3))) & ((1u << bits) - 1u);
}
