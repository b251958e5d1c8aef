// Reduces any set of stored axes of x: see executions/reduce/axes.py. y holds the kept axes in their stored order.
// Defines: KEPT_RANK, REDUCED_RANK; OUTPUTS_PER_GROUP, 4 or 1; SCALAR_STORES, if a thread group stores its one output
//   itself; UNROLL, the loads in flight; SINGLE_LANE, if each thread group is one invocation; HAS_CENTER, if each
//   output has an element of `center`; FIRST_PASS, unless x holds partial results; LAST_PASS, unless y does; those of
//   partial.glsl; and what one load reads:
//     CONTIGUOUS_RUNS: for each output, a vec4 of a run, which with UNALIGNED_RUNS may start or end inside a vec4;
//     VECTORIZED_OUTPUTS: one vec4, which holds an element for each output;
//     neither: one element for each output.
// Threads: a thread group computes OUTPUTS_PER_GROUP elements of y, and its lanes interleave the loads of a chunk.

#include "lib/unroll.glsl"
#include <expressions>
#include "reduce/partial.glsl"
#include "reduce/thread_group.glsl"

ivec4 base_offsets = ivec4(0);  // in x, of each output's first element
bvec4 is_valid;  // false for padding lanes and past the last output
acc_t centers[OUTPUTS_PER_GROUP];

void locate_outputs(int thread_group) {
  for (int k = 0; k < OUTPUTS_PER_GROUP; k++) {
    int rest = OUTPUTS_PER_GROUP * thread_group + k;
    ivec2 location = ivec2(0);  // the offset in x, and the index along the packed axis
    for (int d = KEPT_RANK - 1; d > 0; d--) {
      location += peel(rest, kept_extents[d]) * ivec2(kept_strides[d], kept_index_strides[d]);
    }
    location += rest * ivec2(kept_strides[0], kept_index_strides[0]);
    is_valid[k] = rest < kept_extents[0].value && location.y < kept_index_limit;
    base_offsets[k] = location.x * int(is_valid[k]);
#if HAS_CENTER
    centers[k] = acc_t(center_load((OUTPUTS_PER_GROUP * thread_group + k) * int(is_valid[k])));
#else
    centers[k] = acc_t(0);
#endif
  }
}

// Returns a load's offset in x and its tracked index. With CONTIGUOUS_RUNS both omit the innermost axis, along which
// `inner_index` counts vec4s.
ivec2 locate_load(int load_index, out int inner_index) {
  ivec2 location = ivec2(0);
  for (int d = REDUCED_RANK - 1; d >= 0; d--) {
    int coordinate = load_index;
    if (d > 0) coordinate = peel(load_index, reduced_extents[d]);
    if (d == REDUCED_RANK - 1) inner_index = coordinate;
    if (d < REDUCED_RANK - CONTIGUOUS_RUNS) location += coordinate * ivec2(reduced_strides[d], reduced_index_strides[d]);
  }
  return location;
}

// The data of one load.
struct Fragment {
  int index, inner_index;
#if CONTIGUOUS_RUNS
  ivec4 run_offsets;  // for each output
  x_t4 values[OUTPUTS_PER_GROUP];
#else
  x_t4 values;
  ivec4 indices;
#if !FIRST_PASS && SCALED_SUM
  vec4 scaled_sums;
#endif
#endif
};

// Has no branch, so that the loads of several fragments are in flight together.
Fragment load_fragment(int load_index) {
  Fragment fragment;
  ivec2 location = locate_load(load_index, fragment.inner_index);
  ivec4 offsets = base_offsets + location.x;
  fragment.index = location.y;
#if CONTIGUOUS_RUNS
  fragment.run_offsets = offsets;
  for (int k = 0; k < OUTPUTS_PER_GROUP; k++) {
    fragment.values[k] = x_load4(min((offsets[k] >> 2) + fragment.inner_index, last_vec4_index));
  }
#else
  fragment.indices = ivec4(location.y);
#if VECTORIZED_OUTPUTS
  fragment.values = x_load4(offsets.x >> 2);
#if !FIRST_PASS && ARG_REDUCTION
  fragment.indices = x_indices_load4(offsets.x >> 2);
#elif !FIRST_PASS && SCALED_SUM
  fragment.scaled_sums = x_scaled_sums_load4(offsets.x >> 2);
#endif
#else
  for (int k = 0; k < OUTPUTS_PER_GROUP; k++) fragment.values[k] = x_load(offsets[k]);
#endif
#endif
  return fragment;
}

Partial apply_prologue(x_t element, int k, int index) {
  return make_partial(FIRST_PASS == 0 ? acc_t(element) : prologue(acc_t(element), centers[k]), index);
}

// Returns the contribution of `fragment` to output k.
Partial reduce_fragment(Fragment fragment, int k) {
#if CONTIGUOUS_RUNS
  uint valid_length = uint(min(run_length, reduced_index_limit - fragment.index));
  int first = 4 * fragment.inner_index - (fragment.run_offsets[k] & 3);
  Partial terms[4];
  for (int j = 0; j < 4; j++) {
    terms[j] = apply_prologue(fragment.values[k][j], k, fragment.index + first + j);
#if UNALIGNED_RUNS
    terms[j] = select_partial(uint(first + j) < valid_length, terms[j], make_identity());
#endif
  }
  return merge_partials(merge_partials(terms[0], terms[1]), merge_partials(terms[2], terms[3]));
#elif !FIRST_PASS && SCALED_SUM
  return Partial(fragment.values[k], fragment.scaled_sums[k]);
#else
  return apply_prologue(fragment.values[k], k, fragment.indices[k]);
#endif
}

#if !SINGLE_LANE
shared Partial shared_partials[OUTPUTS_PER_GROUP][LOCAL_SIZE];

// Leaves the thread group's totals in lane 0.
void reduce_lanes(int lane, inout Partial totals[OUTPUTS_PER_GROUP]) {
  for (int distance = LANE_COUNT >> 1; distance > 0; distance >>= 1) {
    if (lane >= distance && lane < 2 * distance) {
      for (int k = 0; k < OUTPUTS_PER_GROUP; k++) shared_partials[k][LOCAL] = totals[k];
    }
    barrier();
    if (lane < distance) {
      for (int k = 0; k < OUTPUTS_PER_GROUP; k++) {
        totals[k] = merge_partials(totals[k], shared_partials[k][LOCAL + (distance << interleave_shift)]);
      }
    }
  }
}
#endif

y_t compute_output(Partial total, int k) {
#if LAST_PASS && ARG_REDUCTION
  y_t result = y_t(total.index);
#elif LAST_PASS && SCALED_SUM
  bool is_finite = abs(total.value) < INFINITY;
  precise float mean = epilogue(mix(total.scaled_sum, total.value, is_finite), 0.0) * mix(1.0 / SUM_SCALE, 1.0, is_finite);
  y_t result = y_t(mean);
#elif LAST_PASS
  y_t result = y_t(epilogue(total.value, centers[k]));
#else
  y_t result = total.value;
#endif
  return is_valid[k] ? result : y_t(0);
}

#if SCALAR_STORES
void store_outputs(int first_vec4, int thread_group, bool is_writer, Partial totals[OUTPUTS_PER_GROUP]) {
  if (!is_writer) return;
  y_store(4 * first_vec4 + thread_group, compute_output(totals[0], 0));
#if ARG_REDUCTION && !LAST_PASS
  y_indices_store(4 * first_vec4 + thread_group, totals[0].index);
#elif SCALED_SUM && !LAST_PASS
  y_scaled_sums_store(4 * first_vec4 + thread_group, totals[0].scaled_sum);
#endif
}
#elif OUTPUTS_PER_GROUP == 1
shared y_t results[LOCAL_SIZE];

// Four thread groups fill one vec4. Partial results are never stored this way.
void store_outputs(int first_vec4, int thread_group, bool is_writer, Partial totals[OUTPUTS_PER_GROUP]) {
  int i = get_thread_group_index(0);
  if (is_writer) results[i] = compute_output(totals[0], 0);
  barrier();
  if (is_writer && (thread_group & 3) == 0) {
    y_store4(thread_group >> 2, y_t4(results[i], results[i + 1], results[i + 2], results[i + 3]));
  }
}
#else
void store_outputs(int first_vec4, int thread_group, bool is_writer, Partial totals[OUTPUTS_PER_GROUP]) {
  if (!is_writer) return;
  y_t4 results;
  for (int k = 0; k < 4; k++) results[k] = compute_output(totals[k], k);
  y_store4(first_vec4 + thread_group, results);
#if ARG_REDUCTION && !LAST_PASS
  ivec4 indices = ivec4(totals[0].index, totals[1].index, totals[2].index, totals[3].index);
  y_indices_store4(first_vec4 + thread_group, indices);
#elif SCALED_SUM && !LAST_PASS
  vec4 scaled_sums = vec4(totals[0].scaled_sum, totals[1].scaled_sum, totals[2].scaled_sum, totals[3].scaled_sum);
  y_scaled_sums_store4(first_vec4 + thread_group, scaled_sums);
#endif
}
#endif

void main() {
  int chunk = GROUP;
  int thread_group = get_thread_group_index(peel(chunk, workgroups_per_chunk)), lane = LANE;
  locate_outputs(thread_group);

  Partial totals[OUTPUTS_PER_GROUP];
  for (int k = 0; k < OUTPUTS_PER_GROUP; k++) totals[k] = make_identity();
  bool is_active = OUTPUTS_PER_GROUP == 1 ? is_valid[0] : thread_group < thread_group_count;
  int first = chunk * loads_per_chunk, end = is_active ? first + min(loads_per_chunk, load_count - first) : 0;
  for (int load_index = first + lane; load_index < end; load_index += UNROLL * LANE_COUNT) {
    Fragment fragments[UNROLL];
    for (int u = 0; u < UNROLL; u++) fragments[u] = load_fragment(min(load_index + u * LANE_COUNT, end - 1));
    for (int k = 0; k < OUTPUTS_PER_GROUP; k++) {
      // Summing the new terms before they meet the larger total reduces the rounding error.
      Partial subtotal = reduce_fragment(fragments[0], k);
      for (int u = 1; u < UNROLL; u++) {
        subtotal = merge_partials(
          subtotal, select_partial(load_index + u * LANE_COUNT < end, reduce_fragment(fragments[u], k), make_identity()));
      }
      totals[k] = merge_partials(totals[k], subtotal);
    }
  }
#if !SINGLE_LANE
  reduce_lanes(lane, totals);
#endif
  store_outputs(chunk * output_vec4_count, thread_group, lane == 0 && thread_group < thread_group_count, totals);
}
