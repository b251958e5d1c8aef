// y = compute_result(x, the sum of squares over a window of channels). x is stored as [outer, channel_pitch, inner_size].
// Defines: acc_t.
// Threads: one for each vec4 of y.

#include <expressions>

y_t normalize_element(int index) {
  int rest = divide(index, inner_size), channel = peel(rest, channel_pitch);
  if (index >= element_count || channel >= channel_count) return y_t(0);
  acc_t square_sum = acc_t(0);
  for (int c = max(0, channel - channels_before); c <= min(channel_count - 1, channel + channels_after); c++) {
    acc_t value = acc_t(x_load(index + (c - channel) * inner_size.value));
    square_sum += value * value;
  }
  return y_t(compute_result(acc_t(x_load(index)), square_sum));
}

void main() {
  int i = 4 * THREAD;
  y_store4(THREAD, y_t4(normalize_element(i), normalize_element(i + 1), normalize_element(i + 2), normalize_element(i + 3)));
}
