// Copies the uniform array `words` to y.
// Threads: one for each vec4 of y.

void main() {
  int first = 4 * THREAD;
  y_store4(THREAD, uvec4(words[first], words[first + 1], words[first + 2], words[first + 3]));
}
