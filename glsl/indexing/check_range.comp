// Sets the error flag if an element of `indices` is outside [0, max_value]. It has no other output.
// Defines: see indices.glsl. Threads: one for each element.

#include "indexing/indices.glsl"

void main() {
  load_checked_index(THREAD, 0, max_value);
  report_error();
}
