// The geometry of a transposed convolution, with axes in the order x, y, z: see executions/conv/conv_transpose.py.
// Before cropping, output position p has phase p % stride and phase position p / stride. Only the taps k with k *
// dilation % stride == phase contribute to it, each from input position p / stride - k * dilation / stride.

#define AXES(name) ivec3(name[0], name[1], name[2])
#define VALUES(name) ivec3(name[0].value, name[1].value, name[2].value)
#define PEEL3(i, extents) peel3(i, extents[0], extents[1], extents[2])

ivec3 peel3(inout int i, Divisor x, Divisor y, Divisor z) {
  ivec3 position;
  position.x = peel(i, x);
  position.y = peel(i, y);
  position.z = peel(i, z);
  return position;
}

int get_flat_index(int outer, ivec3 position, ivec3 size) {
  return ((outer * size.z + position.z) * size.y + position.y) * size.x + position.x;
}
bool is_within(ivec3 position, ivec3 size) { return all(lessThan(uvec3(position), uvec3(size))); }

ivec3 divide_by_strides(ivec3 position) {
  return ivec3(divide(position.x, strides[0]), divide(position.y, strides[1]), divide(position.z, strides[2]));
}

// Returns a phase's first tap; the others follow at intervals of tap_steps. It is past the kernel if there are none.
ivec3 get_first_tap(ivec3 phase) {
  ivec3 tap;
  for (int axis = 0; axis < 3; axis++) {
    int multiple = phase[axis];
    bool has_taps = peel(multiple, phase_steps[axis]) == 0;
    multiple *= tap_multipliers[axis];
    tap[axis] = has_taps ? peel(multiple, tap_steps[axis]) : kernel_size[axis];
  }
  return tap;
}
