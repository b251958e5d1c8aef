// The units' states between dispatches, in planes of `unit_count`. The operands have two planes that alternate, since
// a dispatch may read all the old ones while it writes new ones. Plane 0 is one of them, and the unfused GEMM reads it.

State load_state(int unit) {
  return State(state_load(read_offset + unit), state_load(unit_count + unit), state_load(2 * unit_count + unit));
}

#if STAGE < STAGES
void store_state(int unit, State s) {
  state_store(write_offset + unit, s.operand);
  state_store(unit_count + unit, s.hidden);
  state_store(2 * unit_count + unit, s.carried);
}
#endif
