// Finds the largest contribution of any sample to one element of the texture gradient: see fixed_point.glsl. With
// several MAXIMA, each workgroup stores its own, so that no prior clear is needed, and this shader clears the rest.
// Defines: THREAD_VEC4S, for each invocation; MAXIMA; those of footprint.glsl and rows.glsl.
// Threads: a workgroup reads THREAD_VEC4S * LOCAL_SIZE consecutive vec4s of dy, and its invocations interleave.

#include "texture/footprint.glsl"

ROW_READER(dy)

shared uint group_maximum;

// The exponent bits of the largest contribution of a vec4 of dy to one element. The bit patterns of non-negative floats
// have the same order as their values.
uint get_contribution_exponent(int vec4_index) {
  int row = vec4_index;
  int first = 4 * peel(row, channel_vec4s);
  vec4 grad = dy_row(row, first, channels - first);
  float max_magnitude = 0.0, weight = 0.0;
  for (int k = 0; k < 4; k++) max_magnitude = max(max_magnitude, is_finite(grad[k]) ? abs(grad[k]) : 0.0);
  // Samples that touch nothing must not cost the others their precision.
  Point p = locate_sample(row);
  FOR_EACH_LEVEL(level_offset, p) {
    Footprint f = compute_footprint(p, level_offset);
    weight += dot(get_level_0_weights(f), vec4(notEqual(f.texels, ivec4(DROPPED))));
  }
  return floatBitsToUint(max_magnitude * weight) & 0x7f800000u;
}

void main() {
  if (LOCAL == 0) group_maximum = 0u;
  barrier();
  uint maximum = 0u;
  for (int j = 0; j < THREAD_VEC4S; j++) {
    maximum = max(maximum,
                  get_contribution_exponent(min((GROUP * THREAD_VEC4S + j) * LOCAL_SIZE + LOCAL, vec4_count - 1)));
  }
  atomicMax(group_maximum, maximum);
  barrier();
#if MAXIMA > 1
  if (LOCAL == 0) status_store(GROUP, group_maximum);
  for (int word = MAXIMA + THREAD; word < status_size; word += MAXIMA * LOCAL_SIZE) status_store(word, 0u);
  for (int vec4_index = THREAD; 4 * vec4_index < sums_size; vec4_index += MAXIMA * LOCAL_SIZE)
    sums_store4(vec4_index, uvec4(0u));
#else
  if (LOCAL == 0) status_atomic_max(0, group_maximum);
#endif
}
