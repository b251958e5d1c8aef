// y = 0.
// Threads: one for each vec4 of y.

void main() { y_store4(THREAD, y_t4(0)); }
