// Template: loads the four elements of a source that map to one vec4 of the target. Invalid lanes are undefined.

${x}_t4 ${x}_fetch(int vec4_index, IndexMap map) {
#if $is_identity
  return ${x}_load4(vec4_index);
#else
  ivec4 indices = map_lanes(map, $index_id);
#if $group_shift
  ivec4 packed_coordinates = map_lanes(map, $index_id + 1);
  indices += packed_coordinates + (packed_coordinates >> $group_shift) * ${x}_group_delta;
#endif
  indices &= -ivec4(map.valid);
#if $is_contiguous
  return ${x}_load4(indices.x >> 2);
#elif $is_broadcast
  return ${x}_t4(${x}_load(indices.x));
#else
  return ${x}_t4(${x}_load(indices.x), ${x}_load(indices.y), ${x}_load(indices.z), ${x}_load(indices.w));
#endif
#endif
}
