// Helpers for pooling over regions of interest (RoIs): see also roi_main.glsl.
// Defines: T and T4, the types to compute in.

#include "lib/divide.glsl"

int channel_vec4;  // this invocation's index into the channels' vec4s

T4 load_pixel(int image, ivec2 coords) {
  return x_load4(((image * input_size[1] + coords.y) * input_size[0] + coords.x) * channel_vec4s.value + channel_vec4);
}

T4 max_with_nan(T4 a, T4 b) { return mix(mix(max(a, b), a, isnan(a)), b, isnan(b)); }

// Counts and bounds are rounded from these quotients, so they must be exact where they are integers.
float divide_exact(float a, int b) { return op_divide(a, float(b)); }
double divide_exact(double a, int b) { return a / double(b); }

// The subrange of `rows` that belongs to one band.
ivec2 get_band_rows(ivec2 rows, int band_index) { return min(rows.x + (band_index + ivec2(0, 1)) * band_rows, rows.y); }
