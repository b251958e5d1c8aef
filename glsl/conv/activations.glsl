// The epilogues of two fused convolutions, each applied after the bias: see executions/conv/fused_conv.py.

#include <expressions>

vec4 activate_first(vec4 sum) { return first4(sum, sum, sum); }
vec4 activate_second(vec4 sum, vec4 operand) { return second4(sum, sum, operand); }
