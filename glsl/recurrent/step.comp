// One stage of one step of a recurrent layer, after its GEMM; or the start or the end of the sequences.
// Defines: those of cell.glsl; STAGE, which is -1 at the start and STAGES at the end.
// Threads: one for each unit of each sequence.

#include "lib/unroll.glsl"
#include "recurrent/cell.glsl"
#include "recurrent/state.glsl"

void main() {
  int sequence = THREAD;
  int index = peel(sequence, hidden_size);
  Unit u = make_unit(sequence, index);
#if STAGE < 0
  State s = load_initial_state(u);
#else
  State s = load_state(THREAD);
#endif

#if STAGE == STAGES
  store_final_state(u, s);
#else
#if STAGE >= 0
  T sums[GATES];
  for (int g = 0; g < GATES; g++) {
    sums[g] = g < get_gate_count(STAGE) ?
        gemm_result_load(sequence * gemm_result_stride + g * hidden_size.value + index) : T(0);
  }
  advance_unit(u, s, load_step(u, step_index), STAGE, sums);
#endif
  store_state(THREAD, s);
#endif
}
