// Reorders weights from [groups × filters, channels, taps] to [groups, taps, padded channels, padded filters], padding
// with zeros. Both tensors are viewed as unsigned integers.
// Threads: one for each vec4 of y.

void main() {
  int group = THREAD;
  int first_filter = 4 * peel(group, filter_vec4_count);
  int channel = peel(group, padded_channel_count);
  int tap = peel(group, tap_count);
  y_t4 v = y_t4(0);
  for (int k = 0; k < 4; k++) {
    int filter_index = group * filter_count + first_filter + k;
    if (channel < channel_count && first_filter + k < filter_count) {
      v[k] = x_load((filter_index * channel_count + channel) * tap_count.value + tap);
    }
  }
  y_store4(THREAD, v);
}
