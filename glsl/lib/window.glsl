// Sliding windows over up to three spatial axes, in the order x, y, z: see executions/window.py.
// Defines: VOLUME, if there is a z axis.

#define AXES(name) ivec3(name[0], name[1], VOLUME != 0 ? name[2] : 0)

// Returns the input coordinates at which an output pixel's window starts, and leaves its batch index in `pixel`.
ivec3 get_window_origin(inout int pixel) {
  ivec3 coords = ivec3(0);
  for (int axis = 0; axis < 2 + VOLUME; axis++) coords[axis] = peel(pixel, output_size[axis]);
  return coords * AXES(strides) - AXES(pads);
}

bool is_inside_input(ivec3 coords) {
  return uint(coords.x) < uint(input_size[0]) && uint(coords.y) < uint(input_size[1]) &&
         (VOLUME == 0 || uint(coords.z) < uint(input_size[2]));
}

int get_pixel_index(ivec3 coords) { return (coords.z * input_size[1] + coords.y) * input_size[0] + coords.x; }
