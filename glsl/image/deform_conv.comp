// Deformable im2col: y[image, channel, tap, pixel] = x, interpolated at that tap of the pixel's window, displaced by
// `offsets` and weighted by `mask`. A GEMM with the weights completes the convolution.
// Defines: MASKED; those of window.glsl and interpolate.glsl.
// Threads: one for each element of y.

#include "lib/window.glsl"

int plane;  // this invocation's index into [image, channel]

#define VALUE COORD
VALUE load_pixel(int pixel) { return x_load(plane * input_pixels + pixel); }

#include "image/interpolate.glsl"

void main() {
  plane = THREAD;
  int pixel = peel(plane, output_pixels);
  int tap = peel(plane, kernel_taps);
  int offset_index = divide(plane, channels_per_offset) * kernel_taps.value + tap;
  int remainder = pixel;
  ivec3 origin = get_window_origin(remainder);
  COORD coords[RANK];
  for (int axis = 0; axis < RANK; axis++) {
    COORD offset = offsets_load((offset_index * RANK + RANK - 1 - axis) * output_pixels.value + pixel);
    coords[axis] = COORD(origin[axis] + peel(tap, kernel_size[axis]) * dilations[axis]) + offset;
  }
  VALUE value = interpolate(coords);
#if MASKED
  value *= mask_load(offset_index * output_pixels.value + pixel);
#endif
  y_store(THREAD, value);
}
