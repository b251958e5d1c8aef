// Resizes, pads and colour-converts images: y = color_matrix · resample(x) + color_offset, or `fill` outside x.
// Either x or y may be an application's texture. See frames/resample.py for the geometry.
// Defines: X_CHANNELS, Y_CHANNELS; X_VEC4_ACCESS and Y_VEC4_ACCESS, if a pixel is one aligned vec4; NEAREST; Y_MAX,
// the largest value of an integer y, else 0; those of texture.glsl, if there is a texture.
// Threads: one for each pixel of y, in row-major order.

#if defined(x_unit) || defined(y_unit)
#include "frames/texture.glsl"
#endif

#define READ_IVEC2(name) ivec2(name[0], name[1])
#define READ_VEC4(name, index) vec4(name[index], name[index + 1], name[index + 2], name[index + 3])

// Strides are in the order of image, column, row, channel. Origins and steps undo a flip.
vec4 load_pixel(int image, ivec2 coord) {
  coord = READ_IVEC2(x_origin) + coord * READ_IVEC2(x_step);
#ifdef x_unit
  return vec4(texture_load(coord));
#else
  int offset = image * x_strides[0] + coord.x * x_strides[1] + coord.y * x_strides[2];
#if X_VEC4_ACCESS
  return vec4(x_load4(offset >> 2));
#else
  vec4 value = vec4(0);
  for (int k = 0; k < X_CHANNELS; k++) value[k] = float(x_load(offset + k * x_strides[3]));
  return value;
#endif
#endif
}

void store_pixel(int image, ivec2 coord, vec4 value) {
#if Y_MAX
  value = floor(clamp(mix(value, vec4(0), isnan(value)), 0.0, float(Y_MAX)) + 0.5);
#endif
#ifdef y_unit
  texture_store(coord, texel_t(value));
#else
  int offset = image * y_strides[0] + coord.x * y_strides[1] + coord.y * y_strides[2];
#if Y_VEC4_ACCESS
  y_store4(offset >> 2, y_t4(value));
#else
  for (int k = 0; k < Y_CHANNELS; k++) y_store(offset + k * y_strides[3], y_t(value[k]));
#endif
#endif
}

// `center` is in pixels of x, whose centres are at integers + 0.5.
vec4 resample(int image, vec2 center) {
  ivec2 first = READ_IVEC2(x_first), last = READ_IVEC2(x_last);
#if NEAREST
  return load_pixel(image, clamp(ivec2(center + vec2(tie_bias[0], tie_bias[1])), first, last));
#else
  vec2 radius = vec2(radii[0], radii[1]);
  // Only taps with a nonzero weight are read, so that an adjacent NaN or infinity does not propagate.
  ivec2 low = clamp(ivec2(floor(center - radius + 0.5)), first, last);
  ivec2 high = clamp(ivec2(ceil(center + radius - 1.5)), low, last);
  vec4 sum = vec4(0);
  float weight_sum = 0.0;
  for (int row = low.y; row <= high.y; row++) {
    float row_weight = max(1.0 - abs(row + 0.5 - center.y) / radius.y, 1e-12);
    for (int column = low.x; column <= high.x; column++) {
      float weight = row_weight * max(1.0 - abs(column + 0.5 - center.x) / radius.x, 1e-12);
      sum += weight * load_pixel(image, ivec2(column, row));
      weight_sum += weight;
    }
  }
  return sum / weight_sum;
#endif
}

void main() {
  int image = THREAD;
  ivec2 coord;
  coord.x = peel(image, y_width);
  coord.y = peel(image, y_height);
  ivec2 upright_coord = READ_IVEC2(y_origin) + coord * READ_IVEC2(y_step);
  vec4 value = READ_VEC4(fill, 0);
  if (all(greaterThanEqual(upright_coord, READ_IVEC2(y_first))) &&
      all(lessThanEqual(upright_coord, READ_IVEC2(y_last)))) {
    vec2 center = (vec2(upright_coord - READ_IVEC2(y_anchor)) + 0.5) * vec2(scale[0], scale[1]) +
                  vec2(x_anchor[0], x_anchor[1]);
    vec4 source = resample(image, center);
    value = READ_VEC4(color_offset, 0);
    for (int k = 0; k < X_CHANNELS; k++) {
      vec4 column = READ_VEC4(color_matrix, 4 * k);
      value += mix(column * source[k], vec4(0), equal(column, vec4(0)));
    }
  }
  store_pixel(image, coord, value);
}
