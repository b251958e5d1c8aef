// Copies a contiguous tensor of [height, width, CHANNELS] into a texture.
// Defines: CHANNELS, and those of texture.glsl.
// Threads: one for each texel.

#include "frames/texture.glsl"

void main() {
#if CHANNELS == 4
  x_t4 value = x_load4(THREAD);
#else
  x_t4 value = x_t4(0);
  for (int k = 0; k < CHANNELS; k++) value[k] = x_load(THREAD * CHANNELS + k);
#endif
  int row = THREAD, column = peel(row, width);
  texture_store(ivec2(column, row), texel_t(value));
}
