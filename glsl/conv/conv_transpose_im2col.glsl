// Loads operand A for a transposed convolution of a channels-last image, and maps the results to output pixels. A batch
// is one phase of one group, a row is a position in the phase, and K runs over the phase's taps and within them
// channels.
// Defines: A_VEC4_ALIGNED, if every group's channels start on a vec4 boundary, and end on one or are padded with zeros;
// RAGGED, if some phases have fewer taps than others.

#include "conv/conv_transpose_phases.glsl"

struct Row { ivec3 start; ivec3 remaining_taps; int offset; };
struct KIndex { ivec3 tap; int offset; int remaining_channels; };

// Each phase starts at its first position that is not cropped. Leaves the index of the row's image in `row`.
ivec3 locate_phase_position(ivec3 phase, inout int row) {
  return PEEL3(row, phase_size) + divide_by_strides(AXES(pads) - phase + VALUES(strides) - 1);
}

Row locate_row(int batch, int row) {
  ivec3 phase = PEEL3(batch, strides);
  ivec3 tap = get_first_tap(phase);
  ivec3 start = locate_phase_position(phase, row) - divide_by_strides(tap * AXES(dilations));
  return Row(start, AXES(kernel_size) - tap,
      get_flat_index(row, start, AXES(input_size)) * a_row_stride + batch * channel_count);
}

KIndex locate_k(int k_vec4) {
  bool valid = k_vec4 < k_vec4_count;
  int channel = 4 * peel(k_vec4, channel_vec4_count);
  ivec3 tap = PEEL3(k_vec4, phase_tap_counts);
  int offset = channel - get_flat_index(0, tap * AXES(input_steps), AXES(input_size)) * a_row_stride;
  return KIndex(tap, offset, int(valid) * (channel_count - channel));
}

bool is_valid_tap(Row row, KIndex k_index) {
  bool inside = is_within(row.start - k_index.tap * AXES(input_steps), AXES(input_size));
  bool is_in_kernel = all(lessThan(k_index.tap * VALUES(tap_steps), row.remaining_taps));
  return inside && (RAGGED == 0 || is_in_kernel);
}

#if A_VEC4_ALIGNED
#define HAS_A(row, k_index) (is_valid_tap(row, k_index) && k_index.remaining_channels > 0)
T4 load_a(Row row, KIndex k_index) {
  return a_load4(int(min(uint(row.offset + k_index.offset) >> 2, uint(last_vec4))));
}
#else
T4 load_a(Row row, KIndex k_index) {
  int lane_count = int(is_valid_tap(row, k_index)) * k_index.remaining_channels, index = row.offset + k_index.offset;
  return T4(a_load_if(lane_count > 0, index), a_load_if(lane_count > 1, index + 1),
      a_load_if(lane_count > 2, index + 2), a_load_if(lane_count > 3, index + 3));
}
#endif

// Interleaves the phases.
#define REMAPS_RESULTS
bool remap_result(inout int batch, inout int row) {
  ivec3 phase = PEEL3(batch, strides);
  ivec3 index = locate_phase_position(phase, row) * VALUES(strides) + phase - AXES(pads);
  row = get_flat_index(row, min(index, VALUES(output_size) - 1), VALUES(output_size));
  return is_within(index, VALUES(output_size));
}
