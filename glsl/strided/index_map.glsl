// Affine indices of the four elements of a target vec4: see executions/strided/index_map.py.
// Defines: MAP_RANK; MAP_ALIGNED, if a vec4 never crosses the end of the innermost axis; MAP_PADDED, if the target has
// padding lanes, which affine index 0 then identifies.

// A vec4 crosses the end of the innermost axis at most once, since that axis has two elements or more.
struct IndexMap {
  int first[MAP_RANK];  // how many periods of each axis precede the first element
  int last[MAP_RANK];   // and the last element
  int row_remainder;    // the element count from the first element to the end of its row
  bvec4 valid;          // false for padding lanes and past the end
};

int map_element(int counts[MAP_RANK], int index_id) {
  int index = map_coefficients[index_id * (MAP_RANK + 1)];
  for (int d = 0; d < MAP_RANK; d++) index += counts[d] * map_coefficients[index_id * (MAP_RANK + 1) + 1 + d];
  return index;
}

ivec4 map_lanes(IndexMap map, int index_id) {
  int first = map_element(map.first, index_id), stride = map_coefficients[index_id * (MAP_RANK + 1) + 1];
  ivec4 indices = first + ivec4(0, 1, 2, 3) * stride;
#if !MAP_ALIGNED
  int last = map_element(map.last, index_id);
  indices.yzw = ivec3(indices.yz + (last - indices.w & (map.row_remainder - ivec2(2, 3)) >> 31), last);
#endif
  return indices;
}

// The unsigned `value`, with zeros in its invalid lanes.
#define MASK_INVALID(map, value) ((value) & (y_t4(0) - y_t4(uvec4(map.valid))))

IndexMap make_index_map(int vec4_index) {
  IndexMap map;
  map.first[0] = 4 * vec4_index;
  map.last[0] = 4 * vec4_index + 3;
  for (int d = 1; d < MAP_RANK; d++) {
    map.first[d] = divide(map.first[0], map_periods[d]);
    map.last[d] = divide(map.last[0], map_periods[d]);
  }
#if !MAP_ALIGNED
  map.row_remainder = (map.first[1] + 1) * map_periods[1].value - map.first[0];
#endif
#if MAP_PADDED
  map.valid = lessThan(map_lanes(map, 0), ivec4(map_limit));
#else
  map.valid = bvec4(true, lessThan(ivec3(1, 2, 3), ivec3(map_limit - 4 * vec4_index)));
#endif
  return map;
}
