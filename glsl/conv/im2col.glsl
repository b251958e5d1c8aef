// Loads operand A from the patches of a channels-last image (implicit im2col). A row is an output pixel, K runs over
// taps and within them channels, and the batch is the convolution's group.
// Defines: A_VEC4_ALIGNED, if every group's channels start on a vec4 boundary, and end on one or are padded with zeros.

#include "lib/window.glsl"

struct Row { ivec3 start; int offset; };
struct KIndex { ivec3 tap; int offset; int remaining_channels; };

Row locate_row(int group, int pixel) {
  ivec3 start = get_window_origin(pixel);
  return Row(start, (pixel * input_pixels + get_pixel_index(start)) * a_row_stride + group * channel_count);
}

KIndex locate_k(int k_vec4) {
  bool valid = k_vec4 < k_vec4_count;
  int channel = 4 * peel(k_vec4, channel_vec4_count);
  ivec3 tap = ivec3(peel(k_vec4, kernel_size[0]), 0, 0);
#if VOLUME
  tap.y = peel(k_vec4, kernel_size[1]);
  tap.z = k_vec4;
#else
  tap.y = k_vec4;
#endif
  tap *= AXES(dilations);
  return KIndex(tap, get_pixel_index(tap) * a_row_stride + channel, int(valid) * (channel_count - channel));
}

#if A_VEC4_ALIGNED
#define HAS_A(row, k_index) (is_inside_input(row.start + k_index.tap) && k_index.remaining_channels > 0)
T4 load_a(Row row, KIndex k_index) {
  return a_load4(int(min(uint(row.offset + k_index.offset) >> 2, uint(last_vec4))));
}
#else
T4 load_a(Row row, KIndex k_index) {
  bool inside = is_inside_input(row.start + k_index.tap);
  T4 v;
  for (int k = 0; k < 4; k++) {
    v[k] = a_load_if(inside && k < k_index.remaining_channels, row.offset + k_index.offset + k);
  }
  return v;
}
#endif
