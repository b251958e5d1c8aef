// Pooling over sliding windows of a channels-last image, or of a PLANAR one.
// Defines: KERNEL_X, KERNEL_Y, KERNEL_Z; one of MAX, MEAN and NORM; COUNT_PADDING for MEAN; INDICES for MAX; FLOATING;
// SCALED_SUM, for a MEAN whose sum may overflow: see lib/scaled_sum.glsl.
// Threads: one for each vec4 of y, which is four channels of one window, or with PLANAR four windows.

#if KERNEL_X * KERNEL_Y * KERNEL_Z <= 64
#include "lib/unroll.glsl"
#endif
#include "lib/scaled_sum.glsl"
#include "lib/window.glsl"

const int WINDOW_COUNT = PLANAR != 0 ? 4 : 1;
#if PLANAR
#define EACH_LANE(values) ivec4(values[0], values[1], values[2], values[3])
#else
#define EACH_LANE(values) ivec4(values[0])
#endif

// The built-in pow may not propagate NaN, and llvmpipe's log2 is wrong for a subnormal base.
float safe_pow(float base, float exponent) {
  bool is_tiny = base < 1e-30;
  float log2_base = log2(base * mix(1.0, 4294967296.0, is_tiny)) - mix(0.0, 32.0, is_tiny);
  return isnan(base) || base == 0.0 ? base : exp2(exponent * log2_base);
}

void main() {
  int images[WINDOW_COUNT];
  ivec3 origins[WINDOW_COUNT];
#if PLANAR
  for (int w = 0; w < 4; w++) images[w] = min(4 * THREAD + w, last_element);
#else
  images[0] = THREAD;
  int channel_vec4 = peel(images[0], channel_vec4_count);
#endif
  for (int w = 0; w < WINDOW_COUNT; w++) origins[w] = get_window_origin(images[w]);

  x_t4 result = x_t4(0);
#if SCALED_SUM
  precise vec4 scaled_sum = vec4(0);
#endif
  ivec4 argmax = ivec4(0), count = ivec4(0);
  for (int kz = 0; kz < KERNEL_Z; kz++) for (int ky = 0; ky < KERNEL_Y; ky++) for (int kx = 0; kx < KERNEL_X; kx++) {
    int inside_flags[WINDOW_COUNT], count_flags[WINDOW_COUNT], pixels[WINDOW_COUNT], spatial_indices[WINDOW_COUNT];
    for (int w = 0; w < WINDOW_COUNT; w++) {
      ivec3 position = origins[w] + ivec3(kx, ky, kz) * AXES(dilations);
      inside_flags[w] = int(is_inside_input(position));
      // With ceil_mode a window may extend past the padding, and those elements never count.
      count_flags[w] = COUNT_PADDING != 0 ?
          int(all(lessThan(position, ivec3(padded_end[0], padded_end[1], padded_end[2])))) : inside_flags[w];
      pixels[w] = inside_flags[w] * (images[w] * input_pixels + get_pixel_index(position));
      spatial_indices[w] = position.x * index_strides[0] + position.y * index_strides[1] +
          position.z * index_strides[2];
    }
    ivec4 inside = EACH_LANE(inside_flags);
#if PLANAR
    x_t4 v = x_t4(x_load(pixels[0]), x_load(pixels[1]), x_load(pixels[2]), x_load(pixels[3]));
#else
    x_t4 v = x_load4(pixels[0] * channel_vec4_count.value + channel_vec4);
#endif
#if MAX
    ivec4 is_new_max = inside * (ivec4(equal(count, ivec4(0))) | ivec4(greaterThan(v, result)) | ivec4(isnan(vec4(v))));
#if FLOATING
    result = mix(result, v, bvec4(is_new_max));
#else
    result += x_t4(is_new_max) * (v - result);
#endif
    argmax += is_new_max * (EACH_LANE(spatial_indices) - argmax);
#elif NORM
    for (int k = 0; k < 4; k++) result[k] += inside[k] != 0 ? safe_pow(abs(v[k]), power) : 0.0;
#else
    x_t4 term = mix(x_t4(0), v, bvec4(inside));
    result += term;
#if SCALED_SUM
    scaled_sum = fma(term, vec4(SUM_SCALE), scaled_sum);
#endif
#endif
    count += EACH_LANE(count_flags);
  }
#if MEAN
  result /= x_t4(max(count, 1));
#if SCALED_SUM
  precise vec4 rescaled_mean = scaled_sum / vec4(max(count, 1)) * (1.0 / SUM_SCALE);
  result = mix(rescaled_mean, result, lessThan(abs(result), vec4(INFINITY)));
#endif
#elif NORM
  for (int k = 0; k < 4; k++) result[k] = safe_pow(result[k], 1.0 / power);
#endif
  y_store4(THREAD, result);
#if INDICES && PLANAR
  indices_store4(THREAD, indices_t4(EACH_LANE(images) * input_pixels + argmax));
#elif INDICES
  ivec4 channel = 4 * channel_vec4 + ivec4(0, 1, 2, 3);
  ivec4 flat_index = (images[0] * channel_count + channel) * input_pixels + argmax;
  indices_store4(THREAD, indices_t4(flat_index * ivec4(lessThan(channel, ivec4(channel_count)))));
#endif
}
