// op_divide(a, b), the correctly rounded quotient of floats, for shaders without an elementwise expression.

#include "elementwise/float32/arithmetic.glsl"
