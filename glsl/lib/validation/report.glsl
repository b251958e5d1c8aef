// Template: how a shader reports errors in the validation mode. See gl/validation.py.

layout(std430, binding = $unit) buffer check_block { int check_report[4]; };  // code, index, dispatch, thread
uniform int check_values[2 + $operand_count];  // the dispatch's index, the constant 2, then each operand's size in bytes

// An error is recorded without a branch and reported at the end, which keeps the shader quick to compile.
ivec2 check_last_error = ivec2(0);  // the error code, and the index

// Returns `index`, or 0 if it is out of bounds. `error_code` is 4 × (the operand's index + 1), plus 2 for a store,
// plus 1 for a vec4. Code 1 means that the driver's loop limit was exceeded.
int check_index(int index, int error_code, int item_bytes) {
  bool is_out_of_bounds = uint(index) >= uint(check_values[1 + error_code / 4]) / uint(item_bytes);
  check_last_error = is_out_of_bounds ? ivec2(error_code, index) : check_last_error;
  return is_out_of_bounds ? 0 : index;
}

void check_finish() {
#if $loop_limit
  int iterations = 0;
  while (iterations < check_values[1]) iterations++;  // once the driver ends loops, it ends this one too
  if (iterations < check_values[1]) check_last_error = ivec2(1, 0);
#endif
  if (check_last_error.x != 0 && atomicCompSwap(check_report[0], 0, check_last_error.x) == 0) {
    check_report[1] = check_last_error.y;
    check_report[2] = check_values[0];
    check_report[3] = THREAD;
  }
}
#define VALIDATION_MODE 1
