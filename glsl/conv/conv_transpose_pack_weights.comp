// Reorders weights from [groups × channels, filters, taps] to [groups, phases, a phase's taps, padded channels, padded
// filters], padding with zeros. Both tensors are viewed as unsigned integers.
// Threads: one for each vec4 of y.

#include "lib/unroll.glsl"
#include "conv/conv_transpose_phases.glsl"

void main() {
  int group = THREAD;
  int first_filter = 4 * peel(group, filter_vec4_count);
  int channel = peel(group, padded_channel_count);
  ivec3 tap = PEEL3(group, phase_tap_counts) * VALUES(tap_steps);
  tap += get_first_tap(PEEL3(group, strides));
  y_t4 v = y_t4(0);
  for (int k = 0; k < 4; k++) {
    if (channel < channel_count && first_filter + k < filter_count && is_within(tap, AXES(kernel_size))) {
      v[k] = x_load(get_flat_index((group * channel_count + channel) * filter_count + first_filter + k, tap,
          AXES(kernel_size)));
    }
  }
  y_store4(THREAD, v);
}
