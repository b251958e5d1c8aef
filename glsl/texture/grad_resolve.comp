// y = the texture gradient, from the fixed-point sums of all replicas and all levels: see fixed_point.glsl.
// Defines: MIPMAPS, MAXIMA, and those of fill_rows.glsl.
// Threads: see fill_rows.glsl.

#include "texture/levels.glsl"
#include "texture/fixed_point.glsl"

uvec2 load_sum(int sum) {
  uvec4 pair = sums_load4(sum >> 1);
  return (sum & 1) == 0 ? pair.xy : pair.zw;
}

// Adds the sums of `count` channels from `start` on, over all replicas, to `totals`, and their flags to `flags`.
void accumulate_sums(int start, int count, inout uvec2 totals[4], inout uvec4 flags) {
  ivec4 sum = start + min(ivec4(0, 1, 2, 3), count - 1);
  for (int k = 0; k < 4; k++) flags[k] |= (status_load(get_flag_word(sum[k])) >> get_flag_shift(sum[k])) & 3u;
  for (int replica = 0; replica < replica_count; replica++) {
    for (int k = 0; k < 4; k++) totals[k] = add_fixed(totals[k], load_sum(replica * sum_count + sum[k]));
  }
}

// Along one axis, a texel of level 0 reaches at most two adjacent texels of any level: `index` and the next, with
// `weights`. Moves both from a level of `size` texels to the next level.
void move_to_parents(int size, inout int index, inout vec2 weights) {
  int parent = max(index - (size & 1), 0) >> 1;
  vec2 parent_weights;
  for (int i = 0; i < 2; i++) {
    vec2 coverage = vec2(compute_coverage(size, index, parent + i), compute_coverage(size, index + 1, parent + i));
    parent_weights[i] = dot(weights, coverage);
  }
  index = parent;
  weights = parent_weights;
}

#define ZERO_TOTALS uvec2[4](uvec2(0u), uvec2(0u), uvec2(0u), uvec2(0u))

vec4 compute_channels(int texel, int first, int count) {
  uvec2 totals[4] = ZERO_TOTALS;
  uvec4 flags = uvec4(0u);
  accumulate_sums(texel * y_channels + first, count, totals, flags);
  vec4 weighted_totals = vec4(0.0);  // from texels that cover only a part of this one
#if MIPMAPS
  int layer = texel;
  int column = peel(layer, width), row = peel(layer, height);
  vec2 column_weights = vec2(1.0, 0.0), row_weights = vec2(1.0, 0.0);
  for (int level = 1; level <= last_level; level++) {
    ivec2 size = get_level_size(level - 1);
    move_to_parents(size.x, column, column_weights);
    move_to_parents(size.y, row, row_weights);
    vec4 weights = column_weights.xyxy * row_weights.xxyy;
    for (int tap = 0; tap < 4; tap++) {
      if (weights[tap] == 0.0) continue;
      int parent = get_texel_index(level, layer, ivec2(column + (tap & 1), row + (tap >> 1)));
      uvec2 parent_totals[4] = ZERO_TOTALS;
      accumulate_sums(parent * y_channels + first, count, parent_totals, flags);
      for (int k = 0; k < 4; k++) {
        if (weights[tap] == 1.0) totals[k] = add_fixed(totals[k], parent_totals[k]);
        else weighted_totals[k] += weights[tap] * from_fixed(parent_totals[k]);
      }
    }
  }
#endif
  vec4 values;
  for (int k = 0; k < 4; k++) {
    float non_finite = flags[k] == PLUS_INFINITY ? INFINITY : flags[k] == MINUS_INFINITY ? -INFINITY : NAN;
    float total = from_fixed(totals[k]);
    if (MIPMAPS != 0) total += weighted_totals[k];
    values[k] = flags[k] != 0u ? non_finite : scale_by_power_of_two(total, -get_scale_exponent());
  }
  return values;
}

#include "texture/fill_rows.glsl"
