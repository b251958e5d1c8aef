// Copies a texture into a contiguous tensor of [height, width, CHANNELS].
// Defines: CHANNELS, and those of texture.glsl.
// Threads: one for each vec4 of y.

#include "frames/texture.glsl"

y_t4 load_pixel(int index) {
  int column = peel(index, width);
  return y_t4(texture_load(ivec2(column, index)));
}

void main() {
#if CHANNELS == 4
  y_store4(THREAD, load_pixel(THREAD));
#else
  y_t4 value;
  for (int k = 0; k < 4; k++) {
    int index = min(4 * THREAD + k, size - 1);
    int channel = peel(index, CHANNELS);
    value[k] = load_pixel(index)[channel];
  }
  y_store4(THREAD, value);
#endif
}
