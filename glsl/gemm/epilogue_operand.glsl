// Template: loads four elements of an epilogue operand, which has the layout of y, is one row, or has one scalar for
// all four.

${x}_t4 ${x}_fetch(int element, int column, int lane_count) {
#if $is_scalar
  return ${x}_t4(${x}_load($index));
#elif Y_VEC4_ALIGNED
  return ${x}_load4($index >> 2);
#else
  ivec4 indices = $index + min(ivec4(0, 1, 2, 3), lane_count - 1);
  return ${x}_t4(${x}_load(indices.x), ${x}_load(indices.y), ${x}_load(indices.z), ${x}_load(indices.w));
#endif
}
