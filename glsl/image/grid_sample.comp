// y = a channels-last x, interpolated at the points of a grid over [-1, 1].
// Defines: those of interpolate.glsl and convert_output.glsl.
// Threads: one for each vec4 of y.

#include "image/convert_output.glsl"

int first_vec4;  // of this invocation's channels in its image

#define VALUE T4
VALUE load_pixel(int pixel) { return VALUE(x_load4(first_vec4 + pixel * channel_vec4s.value)); }

#include "image/interpolate.glsl"

void main() {
  int point = THREAD;
  int channel_vec4 = peel(point, channel_vec4s);
  first_vec4 = divide(point, output_pixels) * input_pixels * channel_vec4s.value + channel_vec4;
  COORD coords[RANK];
  for (int axis = 0; axis < RANK; axis++) {
    COORD normalized = COORD(grid_load(point * RANK + axis)), size = COORD(input_size[axis]);
    // Not fused, so that a point half-way between two pixels rounds identically on every driver.
    precise COORD coord =
        ALIGN_CORNERS != 0 ? (normalized + 1.0) * 0.5 * (size - 1.0) : ((normalized + 1.0) * size - 1.0) * 0.5;
    coords[axis] = coord;
  }
  VALUE value = interpolate(coords);
#ifdef Y_MAX
  value = trunc(value);
#endif
  y_store4(THREAD, convert_output(value));
}
