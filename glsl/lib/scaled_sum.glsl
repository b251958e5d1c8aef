// A float32 sum can overflow where the mean does not, and scaling its terms down first would underflow tiny ones. So a
// mean keeps a second sum, of the terms times SUM_SCALE, and uses it only where the first is not finite. That sum must
// be `precise`, or the compiler may factor the scale out.

#define SUM_SCALE (1.0 / 4294967296.0)
