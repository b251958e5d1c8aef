// One stage of one step of a recurrent layer, fused with its GEMM. For small batches.
// Defines: those of cell.glsl; STAGE; TILE_UNITS and TILE_BATCH, a workgroup's tile; UNROLL, the rows of weights that
// are loaded together.
// Threads: a workgroup for each tile of each direction. In the GEMM, units vary fastest, then K slices; after it,
// units, then batch indices.

#include "lib/unroll.glsl"
#include "recurrent/cell.glsl"
#include "recurrent/state.glsl"

const int SLICES = LOCAL_SIZE / TILE_UNITS, USED_GATES = STAGES == 1 ? GATES : 2 - STAGE;
const int SUMS = USED_GATES * TILE_BATCH, PITCH = LOCAL_SIZE + TILE_UNITS;  // padding avoids bank conflicts
shared T shared_partials[SUMS * PITCH];

void multiply_weights(int direction, int first_batch_index, int index, int slice) {
  int hidden = hidden_size.value;
  T sums[SUMS];
  for (int i = 0; i < SUMS; i++) sums[i] = T(0);
  for (int first_k = slice; first_k < hidden; first_k += UNROLL * SLICES) {
    T rows[UNROLL * USED_GATES], operands[UNROLL * TILE_BATCH];
    for (int j = 0; j < UNROLL; j++) {
      int k = min(first_k + j * SLICES, hidden - 1);
      for (int g = 0; g < USED_GATES; g++) {
        rows[j * USED_GATES + g] = weights_load((direction * hidden + k) * weight_stride + g * hidden + index);
      }
      for (int i = 0; i < TILE_BATCH; i++) {
        int sequence = direction * batch.value + min(first_batch_index + i, batch.value - 1);
        operands[j * TILE_BATCH + i] = state_load(read_offset + sequence * hidden + k);
      }
    }
    for (int j = 0; j < UNROLL; j++) for (int g = 0; g < USED_GATES; g++) for (int i = 0; i < TILE_BATCH; i++) {
      T sum = sums[g * TILE_BATCH + i] + operands[j * TILE_BATCH + i] * rows[j * USED_GATES + g];
      sums[g * TILE_BATCH + i] = mix(sums[g * TILE_BATCH + i], sum, first_k + j * SLICES < hidden);
    }
  }
  for (int i = 0; i < SUMS; i++) shared_partials[i * PITCH + LOCAL] = sums[i];
}

void main() {
  int direction = GROUP, slice = LOCAL;
  int lane = peel(slice, TILE_UNITS);
  int index = TILE_UNITS * peel(direction, unit_tile_count) + lane;
  int first_batch_index = TILE_BATCH * peel(direction, batch_tile_count);
  int batch_index = first_batch_index + min(slice, TILE_BATCH - 1);
  int sequence = direction * batch.value + min(batch_index, batch.value - 1);
  Unit u = make_unit(sequence, min(index, hidden_size.value - 1));
  int unit = sequence * hidden_size.value + u.index;
  bool is_active_unit = slice < TILE_BATCH && batch_index < batch.value && index == u.index;
  State s = load_state(unit);
  StepInputs current = load_step(u, step_index);

  multiply_weights(direction, first_batch_index, u.index, slice);
  barrier();
  if (slice < SUMS) {
    T total = T(0);
    for (int k_slice = 0; k_slice < SLICES; k_slice++)
      total += shared_partials[slice * PITCH + k_slice * TILE_UNITS + lane];
    shared_partials[slice * PITCH + lane] = total;
  }
  barrier();
  if (is_active_unit) {
    T sums[GATES];
    for (int g = 0; g < GATES; g++)
      sums[g] = g < USED_GATES ? shared_partials[(min(g, USED_GATES - 1) * TILE_BATCH + slice) * PITCH + lane] : T(0);
    advance_unit(u, s, current, STAGE, sums);
    store_state(unit, s);
  }
}
