// From a sample's coordinates to the texels that it touches, and their weights. Sampling and both gradients share it.
// Defines: CUBE, LINEAR, MIPMAPS, and one of CLAMP, ZERO, WRAP and SEAMLESS.

#include "texture/rows.glsl"
#include "texture/levels.glsl"
#include "texture/cube.glsl"

#define TAPS (LINEAR != 0 ? 4 : 1)
#define DROPPED (-1)

ROW_READER(coords)

struct Point {
  vec2 uv;
  int batch_index, face;
  vec3 face_direction;  // a cube's direction in the frame of that face
  int level;            // the finer of the two levels that are interpolated
  float next_level_weight;
  int level_count;      // 0 if the point touches nothing
};

// Taps are in the order (j, i), (j, i + 1), (j + 1, i), (j + 1, i + 1).
struct Footprint {
  int level;
  ivec4 texels;
  vec4 weights, dw_du, dw_dv;  // the weights and their derivatives
};

Point locate_sample(int row) {
  Point p = Point(vec2(0.0), divide(row, samples_per_texture), 0, vec3(0.0, 0.0, 1.0), 0, 0.0, 1);
  vec3 raw_coords = coords_row(row, 0, 2 + CUBE).xyz;
  bool valid = is_finite(raw_coords.x) && is_finite(raw_coords.y);
#if CUBE
  p.face = get_face(raw_coords);
  p.face_direction = to_face(p.face, raw_coords);
  valid = valid && is_finite(raw_coords.z) && p.face_direction.z >= 1.17549435e-38;
  precise vec2 uv = (project_to_face(p.face_direction) + 1.0) * 0.5;
#else
  // Far outside, texel indices would overflow.
  bvec2 is_far = greaterThan(abs(raw_coords.xy) * vec2(width.value, height.value), vec2(2e9));
  vec2 uv = mix(raw_coords.xy, WRAP != 0 ? fract(raw_coords.xy) : 0.5 + sign(raw_coords.xy), is_far);
#endif
#if MIPMAPS
  float lod = lod_load(row);
  valid = valid && !isnan(lod);
  lod = valid ? clamp(lod, 0.0, float(last_level)) : 0.0;
  p.level = int(lod);
  p.next_level_weight = lod - float(p.level);
  p.level_count += int(p.next_level_weight > 0.0);
#endif
  p.uv = valid ? uv : vec2(0.0);
  p.level_count = valid ? p.level_count : 0;
  return p;
}

int wrap_index(int i, int size) {
  return i >= 0 ? int(uint(i) % uint(size)) : size - 1 - int(uint(-1 - i) % uint(size));
}

int get_tap_texel(Point p, int level, ivec2 size, ivec2 texel) {
  bvec2 outside = greaterThanEqual(uvec2(texel), uvec2(size));
  int face = p.face;
#if ZERO
  if (any(outside)) return DROPPED;
#elif WRAP
  if (any(outside)) texel = ivec2(wrap_index(texel.x, size.x), wrap_index(texel.y, size.y));
#elif SEAMLESS && LINEAR
  if (all(outside)) return DROPPED;
  if (any(outside)) cross_edge(face, texel, size.x);
#else
  texel = clamp(texel, ivec2(0), size - 1);
#endif
  return get_texel_index(level, CUBE != 0 ? 6 * p.batch_index + face : p.batch_index, texel);
}

// No texel lies past a cube's corner, so the mean of the other three replaces it.
vec4 distribute_corner_weight(vec4 weights, bvec4 missing) { return weights + dot(weights, vec4(missing)) / 3.0; }

// The footprint in the point's finer level (0) or its coarser one (1).
Footprint compute_footprint(Point p, int level_offset) {
  Footprint f = Footprint(p.level + level_offset, ivec4(DROPPED), vec4(1.0, 0.0, 0.0, 0.0), vec4(0.0), vec4(0.0));
  ivec2 size = get_level_size(f.level);
  precise vec2 texel_coords = p.uv * vec2(size) - 0.5 * float(LINEAR);
  ivec2 corner = ivec2(floor(texel_coords));
  for (int tap = 0; tap < TAPS; tap++)
    f.texels[tap] = get_tap_texel(p, f.level, size, corner + ivec2(tap & 1, tap >> 1));
#if LINEAR
  precise vec2 fraction = texel_coords - floor(texel_coords);
  precise vec2 complement = 1.0 - fraction;
  vec4 along_u = vec2(complement.x, fraction.x).xyxy, along_v = vec2(complement.y, fraction.y).xxyy;
  f.weights = along_u * along_v;
  f.dw_du = vec4(-1.0, 1.0, -1.0, 1.0) * along_v * float(size.x);
  f.dw_dv = vec4(-1.0, -1.0, 1.0, 1.0) * along_u * float(size.y);
#if SEAMLESS
  bvec4 missing = equal(f.texels, ivec4(DROPPED));
  f.weights = distribute_corner_weight(f.weights, missing);
  f.dw_du = distribute_corner_weight(f.dw_du, missing);
  f.dw_dv = distribute_corner_weight(f.dw_dv, missing);
#endif
#endif
#if MIPMAPS
  float level_weight = level_offset == 0 ? 1.0 - p.next_level_weight : p.next_level_weight;
  f.weights *= level_weight;
  f.dw_du *= level_weight;
  f.dw_dv *= level_weight;
#endif
  return f;
}

// The weights for each texel of level 0 that a tap covers fully. Where sides are even, there are 4^level of those.
#if MIPMAPS
vec4 get_level_0_weights(Footprint f) { return f.weights * level_texel_ratios[f.level]; }
#else
vec4 get_level_0_weights(Footprint f) { return f.weights; }
#endif

#define FOR_EACH_LEVEL(level_offset, p) \
  for (int level_offset = 0; level_offset <= MIPMAPS; level_offset++) if (level_offset < p.level_count)
