// A persistent kernel: all the steps of a small recurrent layer, whose state stays in registers and shared memory.
// Defines: those of cell.glsl; T4; HIDDEN, the unit count; SLICES, the sliced-K count; REGISTER_VEC4S of weights that
// each invocation keeps in registers, so that the rest fit the compute unit's cache.
// Threads: a workgroup for each sequence. In the GEMM, column vec4s vary fastest, then K slices; after it, the first
// HIDDEN invocations each advance one unit.

#include "lib/unroll.glsl"
#include "recurrent/cell.glsl"

const int ROW_VEC4S = ((STAGES == 1 ? GATES : 2) * HIDDEN + 3) / 4;  // of the widest stage
shared T operands[HIDDEN];
shared T shared_partials[SLICES * 4 * ROW_VEC4S];
T4 register_weights[REGISTER_VEC4S];

int get_row_vec4s(int stage) { return (get_gate_count(stage) * HIDDEN + 3) / 4; }

// This invocation's i-th vec4 of weights.
T4 load_weights(int direction, int stage, int i) {
  int slice = LOCAL;
  int column_vec4 = peel(slice, get_row_vec4s(stage));
  int offset = (direction * HIDDEN + min(slice + i * SLICES, HIDDEN - 1)) * get_row_vec4s(stage) + column_vec4;
#if STAGES == 2
  if (stage == 1) return weights1_load4(offset);
#endif
  return weights0_load4(offset);
}

void multiply_weights(int direction, int stage) {
  int slice = LOCAL;
  int column_vec4 = peel(slice, get_row_vec4s(stage));
  if (slice >= SLICES) return;
  T4 sum = T4(0);
  for (int i = 0; i < (HIDDEN + SLICES - 1) / SLICES; i++) {
    int k = slice + i * SLICES;
    T4 weights = stage == 0 && i < REGISTER_VEC4S ? register_weights[min(i, REGISTER_VEC4S - 1)]
                                                  : load_weights(direction, stage, i);
    T4 term = operands[min(k, HIDDEN - 1)] * weights;
    sum += HIDDEN % SLICES == 0 || k < HIDDEN ? term : T4(0);
  }
  for (int k = 0; k < 4; k++) shared_partials[4 * (slice * ROW_VEC4S + column_vec4) + k] = sum[k];
}

void run_stage(Unit u, inout State s, StepInputs current, int stage) {
  if (LOCAL < HIDDEN) operands[LOCAL] = s.operand;
  barrier();
  multiply_weights(u.direction, stage);
  barrier();
  if (LOCAL < HIDDEN) {
    T sums[GATES];
    for (int g = 0; g < GATES; g++) {
      sums[g] = T(0);
      if (g < get_gate_count(stage)) for (int slice = 0; slice < SLICES; slice++)
        sums[g] += shared_partials[4 * slice * ROW_VEC4S + g * HIDDEN + LOCAL];
    }
    advance_unit(u, s, current, stage, sums);
  }
}

void main() {
  Unit u = make_unit(GROUP, min(LOCAL, HIDDEN - 1));
  State s = load_initial_state(u);
  for (int i = 0; i < REGISTER_VEC4S; i++) register_weights[i] = load_weights(u.direction, 0, i);
  for (int step_index = 0; step_index < step_count; step_index++) {
    StepInputs current = load_step(u, step_index);
    run_stage(u, s, current, 0);
#if STAGES == 2
    run_stage(u, s, current, 1);
#endif
  }
  if (LOCAL < HIDDEN) store_final_state(u, s);
}
