// Template: the functions that are the same for every type. See executions/elementwise/library.py for how it is used.

$T op_add($T a, $T b) { return a + b; }
$T op_subtract($T a, $T b) { return a - b; }
$T op_multiply($T a, $T b) { return a * b; }
$T op_neg($T x) { return -x; }
$T op_square($T x) { return x * x; }
$T op_cube($T x) { return x * x * x; }
uint op_equal($T a, $T b) { return uint(a == b); }
uint op_not_equal($T a, $T b) { return uint(a != b); }
uint op_less($T a, $T b) { return uint(a < b); }
uint op_less_equal($T a, $T b) { return uint(a <= b); }
