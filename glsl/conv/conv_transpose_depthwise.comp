// Depthwise transposed convolution of a channels-last image a with weights b, laid out [phases, taps, channels].
// Threads: one for each vec4 of y.

#define T4 a_t4
#include "conv/conv_transpose_phases.glsl"
#include "lib/masked.glsl"
#include "gemm/output.glsl"
MASKED_LOADS(a)

void main() {
  int pixel = THREAD;
  int channel_vec4 = peel(pixel, channel_vec4_count);
  int image = pixel;
  ivec3 position = PEEL3(image, output_size) + AXES(pads);
  ivec3 phase_position = divide_by_strides(position), phase = position - phase_position * VALUES(strides),
      first = get_first_tap(phase);
  int tap_count = phase_tap_counts[0].value * phase_tap_counts[1].value * phase_tap_counts[2].value;
  int weight_row = get_flat_index(0, phase, VALUES(strides)) * tap_count;

  T4 sum = T4(0);
  for (int i = 0; i < tap_count; i++) {
    int remainder = i;
    ivec3 tap = first + PEEL3(remainder, phase_tap_counts) * VALUES(tap_steps);
    ivec3 input_position = phase_position - divide_by_strides(tap * AXES(dilations));
    bool is_valid_tap = is_within(tap, AXES(kernel_size)) && is_within(input_position, AXES(input_size));
    sum += a_load4_if(is_valid_tap,
                      get_flat_index(image, input_position, AXES(input_size)) * channel_vec4_count.value + channel_vec4) *
           b_load4((weight_row + i) * channel_vec4_count.value + channel_vec4);
  }
  store_result(0, pixel, channel_vec4, sum);
}
