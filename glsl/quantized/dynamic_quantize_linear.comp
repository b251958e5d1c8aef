// The scale and the zero point that map the range of x, extended to include zero, to uint8. Workgroups merge their
// extrema with atomics, and the last one to finish writes the results and clears `state` for the next run.
// Defines: ITERATIONS, of four loads each, for each invocation.
// Threads: a workgroup reads consecutive vec4s, and its invocations interleave.

#include <expressions>

// Indices into `state`. The extrema are magnitudes, whose bit patterns have the same order as their values.
const int MAX_NEGATIVE = 0, MAX_POSITIVE = 1, FINISHED_GROUPS = 2;
shared uint max_negative, max_positive;

uint load_and_clear(int index) {
  uint value = state_atomic_add(index, 0u);
  state_store(index, 0u);
  return value;
}

void main() {
  if (LOCAL == 0) max_negative = max_positive = 0u;
  barrier();
  vec4 minima = vec4(0), maxima = vec4(0);
  for (int iteration = 0; iteration < ITERATIONS; iteration++) {
    for (int i = 0; i < 4; i++) {
      int vec4_index = min(((GROUP * ITERATIONS + iteration) * 4 + i) * LOCAL_SIZE + LOCAL, last_vec4);
      vec4 v = mix(vec4(0), x_load4(vec4_index), lessThan(4 * vec4_index + ivec4(0, 1, 2, 3), ivec4(size)));
      minima = min(minima, v);
      maxima = max(maxima, v);
    }
  }
  atomicMax(max_negative, floatBitsToUint(min(min(minima.x, minima.y), min(minima.z, minima.w))) & 0x7fffffffu);
  atomicMax(max_positive, floatBitsToUint(max(max(maxima.x, maxima.y), max(maxima.z, maxima.w))) & 0x7fffffffu);
  barrier();
  if (LOCAL != 0) return;

  state_atomic_max(MAX_NEGATIVE, max_negative);
  state_atomic_max(MAX_POSITIVE, max_positive);
  memoryBarrier();
  if (state_atomic_add(FINISHED_GROUPS, 1u) != uint(grid_size - 1)) return;
  memoryBarrier();
  float low = -uintBitsToFloat(load_and_clear(MAX_NEGATIVE)), high = uintBitsToFloat(load_and_clear(MAX_POSITIVE));
  load_and_clear(FINISHED_GROUPS);
  scale_store4(0, vec4(compute_scale(low, high), 0, 0, 0));
  zero_point_store4(0, uvec4(compute_zero_point(low, high), 0, 0, 0));
}
