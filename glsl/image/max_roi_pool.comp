// MaxRoiPool: each bin of each RoI is the maximum of the pixels that it overlaps, or zero if there are none.
// Defines: those of roi_common.glsl.
// Threads: see roi_main.glsl.

#include "image/roi_common.glsl"

// Ties round away from zero.
int load_corner(int index) {
  precise T coord = clamp(rois_load(index) * T(spatial_scale), T(-5e8), T(5e8));
  return isnan(coord) ? 0 : int(trunc(coord)) + int(2.0 * (coord - trunc(coord)));
}

ivec2 get_bin_range(int roi, int axis, int bin) {
  int roi_start = load_corner(5 * roi + 1 + axis);
  int extent = max(load_corner(5 * roi + 3 + axis) - roi_start + 1, 1);
  T bin_size = divide_exact(T(extent), bins[axis].value);
  return clamp(roi_start + ivec2(floor(T(bin) * bin_size), ceil(T(bin + 1) * bin_size)), 0, input_size[axis]);
}

T4 pool_bin(int roi, ivec2 bin, int band_index) {
  T image = rois_load(5 * roi);
  ivec2 columns = get_bin_range(roi, 0, bin.x), rows = get_bin_range(roi, 1, bin.y);
  if (!(image >= 0.0 && image < T(image_count)) || columns.x >= columns.y || rows.x >= rows.y) return T4(0);
  T4 result = T4(-INFINITY);
  ivec2 band = get_band_rows(rows, band_index);
  for (int j = band.x; j < band.y; j++) {
    for (int i = columns.x; i < columns.y; i++) result = max_with_nan(result, load_pixel(int(image), ivec2(i, j)));
  }
  return result;
}

#include "image/roi_main.glsl"
