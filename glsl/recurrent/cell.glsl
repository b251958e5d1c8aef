// One hidden unit of an RNN, GRU or LSTM layer. A step has one or two stages. Each starts with a GEMM of all the
// units' operands and the recurrence weights, which the including shader computes.
// Defines: T, the accumulator type; GATES, which is 1, 3 or 4 for the three layers; STAGES;
// COUPLED input and forget gates; HAS_<name> for each optional tensor.

#include <activations>

struct Unit { int direction; int batch_index; int index; int step_count; };
// `carried` is an LSTM's cell state, or a GRU's update gate between its stages.
struct State { T operand; T hidden; T carried; };

Unit make_unit(int sequence, int index) {
  int batch_index = peel(sequence, batch);
#if HAS_lengths
  return Unit(sequence, batch_index, index, clamp(lengths_load(batch_index), 0, step_count));
#else
  return Unit(sequence, batch_index, index, step_count);
#endif
}

int get_state_index(Unit u) { return u.direction * state_strides[0] + u.batch_index * state_strides[1] + u.index; }

State load_initial_state(Unit u) {
  State s = State(T(0), T(0), T(0));
#if HAS_initial_hidden
  s.operand = s.hidden = initial_hidden_load(get_state_index(u));
#endif
#if HAS_initial_cell
  s.carried = initial_cell_load(get_state_index(u));
#endif
  return s;
}

void store_final_state(Unit u, State s) {
  bool has_steps = u.step_count > 0;
#if HAS_final_hidden
  final_hidden_store(get_state_index(u), has_steps ? s.hidden : T(0));
#endif
#if HAS_final_cell
  final_cell_store(get_state_index(u), has_steps ? s.carried : T(0));
#endif
}

#if HAS_projected
// What a step needs that does not depend on the step before, and so can be loaded while the GEMM runs.
struct StepInputs { bool is_active; int time; T inputs[GATES]; T biases[GATES]; };

StepInputs load_step(Unit u, int step_index) {
  StepInputs current;
  current.is_active = step_index < u.step_count;
  current.time =
      current.is_active && u.direction >= forward_directions ? u.step_count - 1 - step_index : step_index;
  int row = current.time * projected_strides[0] + u.batch_index * projected_strides[1] + u.direction;
  for (int g = 0; g < GATES; g++) {
    current.inputs[g] = projected_load((row * GATES + g) * hidden_size.value + u.index);
    current.biases[g] = T(0);
#if HAS_bias
    current.inputs[g] += bias_load((2 * u.direction * GATES + g) * hidden_size.value + u.index);
    current.biases[g] = bias_load(((2 * u.direction + 1) * GATES + g) * hidden_size.value + u.index);
#endif
  }
  return current;
}

#define F(x) expression(x, 1u, 0u, uint(u.direction))
#define G(x) expression(x, 0u, 1u, uint(u.direction))
#define H(x) expression(x, 0u, 0u, uint(u.direction))
#define GATE(g, sum) (current.inputs[g] + current.biases[g] + sums[sum])
#if HAS_peepholes
#define PEEPHOLE(g, cell) peepholes_load((3 * u.direction + g) * hidden_size.value + u.index) * cell
#else
#define PEEPHOLE(g, cell) T(0)
#endif

State compute_next_state(Unit u, State s, StepInputs current, int stage, T sums[GATES]) {
#if GATES == 1
  s.hidden = F(GATE(0, 0));
#elif GATES == 4
  T input_gate = F(GATE(0, 0) + PEEPHOLE(0, s.carried));
  T forget_gate = COUPLED != 0 ? T(1) - input_gate : F(GATE(2, 2) + PEEPHOLE(2, s.carried));
  s.carried = forget_gate * s.carried + input_gate * G(GATE(3, 3));
  s.hidden = F(GATE(1, 1) + PEEPHOLE(1, s.carried)) * H(s.carried);
#elif STAGES == 1
  T update = F(GATE(0, 0));
  s.hidden = (T(1) - update) * G(current.inputs[2] + F(GATE(1, 1)) * (sums[2] + current.biases[2])) +
             update * s.hidden;
#else
  if (stage == 0) return State(F(GATE(1, 1)) * s.hidden, s.hidden, F(GATE(0, 0)));
  s.hidden = (T(1) - s.carried) * G(GATE(2, 0)) + s.carried * s.hidden;
#endif
  s.operand = s.hidden;
  return s;
}

// Past the end of its sequence, a unit keeps its state and outputs zeros.
void advance_unit(Unit u, inout State s, StepInputs current, int stage, T sums[GATES]) {
  if (current.is_active) s = compute_next_state(u, s, current, stage, sums);
  int offset = current.time * y_strides[0] + u.direction * y_strides[1] + u.batch_index * y_strides[2] + u.index;
  if (stage == STAGES - 1) y_store(offset, current.is_active ? s.hidden : T(0));
}

int get_gate_count(int stage) { return STAGES == 1 ? GATES : 2 - stage; }
#endif
