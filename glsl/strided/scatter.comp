// Copies x into a strided window of y, and preserves all other elements of y.
// Defines: RANK; PACKED_AXIS, or -1; SCALAR_STORES if y has y_store.
// Threads: one for each element of the window.

// The index in x of the value for a stored element of y, or -1 if that element is outside the window.
int find_source_index(int stored_index) {
  int lane = peel(stored_index, packing);
  int index = x_offset;
  bool inside = true;
  for (int axis = RANK - 1; axis >= 0; axis--) {
    int coordinate = peel(stored_index, y_sizes[axis]);
    if (axis == PACKED_AXIS) coordinate = coordinate * packing.value + lane;
    int window_index = max(coordinate - starts[axis], 0);
    int remainder = peel(window_index, steps[axis]);
    inside = inside && coordinate >= starts[axis] && remainder == 0 && window_index < counts[axis].value;
    index += window_index * x_strides[axis];
  }
  return inside && stored_index == 0 ? index : -1;
}

void main() {
  int remaining = THREAD;
  int x_index = x_offset;
  int y_index = 0;
  for (int axis = RANK - 1; axis >= 0; axis--) {
    int window_index = peel(remaining, counts[axis]);
    int coordinate = starts[axis] + window_index * steps[axis].value;
    if (axis == PACKED_AXIS) y_index += peel(coordinate, packing);
    x_index += window_index * x_strides[axis];
    y_index += coordinate * y_strides[axis];
  }
#if SCALAR_STORES
  y_store(y_index, x_load(x_index));
#else
  // The invocation of the first lane of a vec4 inside the window rewrites the whole vec4.
  int vec4_index = y_index >> 2;
  ivec4 indices = ivec4(
      find_source_index(4 * vec4_index), find_source_index(4 * vec4_index + 1),
      find_source_index(4 * vec4_index + 2), find_source_index(4 * vec4_index + 3));
  int first_lane = indices.x >= 0 ? 0 : indices.y >= 0 ? 1 : indices.z >= 0 ? 2 : 3;
  if (first_lane != (y_index & 3)) return;
  y_t4 values = y_load4(vec4_index);
  if (indices.x >= 0) values.x = x_load(indices.x);
  if (indices.y >= 0) values.y = x_load(indices.y);
  if (indices.z >= 0) values.z = x_load(indices.z);
  if (indices.w >= 0) values.w = x_load(indices.w);
  y_store4(vec4_index, values);
#endif
}
