// RoiAlign: each bin of each RoI is the mean of bilinear samples, or the maximum of their weighted pixels.
// An RoI whose batch index is out of range gives zeros.
// Defines: MAX; HALF_PIXEL; SAMPLE_MARGIN; those of roi_common.glsl.
// Threads: see roi_main.glsl.

#include "image/roi_common.glsl"

// A bin's samples along one axis.
struct AxisSamples {
  T start, spacing;
  int count;
  ivec2 range;  // of the indices of those that may lie on the image
};

AxisSamples get_axis_samples(int roi, int axis, int bin) {
  precise T roi_start = rois_load(4 * roi + axis) * T(spatial_scale) - 0.5 * T(HALF_PIXEL);
  precise T extent = rois_load(4 * roi + 2 + axis) * T(spatial_scale) - 0.5 * T(HALF_PIXEL) - roi_start;
  T bin_size = divide_exact(HALF_PIXEL != 0 ? extent : max(extent, T(1)), bins[axis].value);
  int count = sampling_ratio > 0 ? sampling_ratio : bin_size > 0.0 ? int(min(ceil(bin_size), T(1e9))) : 0;
  AxisSamples samples =
      AxisSamples(roi_start + T(bin) * bin_size, divide_exact(bin_size, max(count, 1)), count, ivec2(0, count));
  if (sampling_ratio <= 0 && count > 1) {  // however large the RoI, the work is bounded by the image's size
    samples.range.x = int(clamp((-1.0 - samples.start) / samples.spacing - 1.0, T(0), T(count)));
    samples.range.y = min(count, samples.range.x + input_size[axis] + SAMPLE_MARGIN);
  }
  return samples;
}

// Finds the pixels around a sample and the weight of the second. Returns whether the sample is on the image.
bool locate_sample(AxisSamples samples, int index, int size, out ivec2 pixels, out T weight) {
  T coord = samples.start + (T(index) + 0.5) * samples.spacing;
  bool inside = coord >= -1.0 && coord <= T(size);
  coord = inside ? clamp(coord, T(0), T(size - 1)) : T(0);
  pixels = min(int(coord) + ivec2(0, 1), size - 1);
  weight = coord - T(pixels.x);
  return inside;
}

T4 pool_bin(int roi, ivec2 bin, int band_index) {
  batch_indices_t batch_index = batch_indices_load(roi);
  if (batch_index < batch_indices_t(0) || batch_index >= batch_indices_t(image_count)) return T4(0);
  int image = int(batch_index);
  AxisSamples x_samples = get_axis_samples(roi, 0, bin.x), y_samples = get_axis_samples(roi, 1, bin.y);
  // Samples off the image count as zeros.
  ivec2 visited = ivec2(x_samples.range.y - x_samples.range.x, y_samples.range.y - y_samples.range.x);
  bool skips_samples = any(lessThan(visited, max(ivec2(x_samples.count, y_samples.count), 1)));
  T4 result = T4(MAX != 0 && !skips_samples ? -INFINITY : 0.0);
  // Each sample is weighted, since their sum can overflow where their mean does not.
  T sample_weight = 1.0 / max(T(x_samples.count) * T(y_samples.count), T(1));
  ivec2 band = get_band_rows(y_samples.range, band_index);
  for (int j = band.x; j < band.y; j++) {
    ivec2 rows, columns;
    T beta, alpha;
    bool row_inside = locate_sample(y_samples, j, input_size[1], rows, beta);
    for (int i = x_samples.range.x; i < x_samples.range.y; i++) {
      bool inside = locate_sample(x_samples, i, input_size[0], columns, alpha) && row_inside;
      T4 a = (1.0 - beta) * (1.0 - alpha) * load_pixel(image, ivec2(columns.x, rows.x));
      T4 b = (1.0 - beta) * alpha * load_pixel(image, ivec2(columns.y, rows.x));
      T4 c = beta * (1.0 - alpha) * load_pixel(image, ivec2(columns.x, rows.y));
      T4 d = beta * alpha * load_pixel(image, ivec2(columns.y, rows.y));
#if MAX
      result = max_with_nan(result, mix(T4(0), max_with_nan(max_with_nan(a, b), max_with_nan(c, d)), bvec4(inside)));
#else
      result += mix(T4(0), a + b + c + d, bvec4(inside)) * sample_weight;
#endif
    }
  }
  return result;
}

#include "image/roi_main.glsl"
