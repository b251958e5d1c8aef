// The main function of pooling over RoIs of a channels-last x. The shader defines
// `T4 pool_bin(int roi, ivec2 bin, int band_index)`. Where the driver limits loops, a bin's rows are split into bands.
// Threads: one for each vec4 of y, which is [bands, RoIs, rows, columns, channels].

void main() {
  int band_index = THREAD;
  channel_vec4 = peel(band_index, channel_vec4s);
  ivec2 bin;
  bin.x = peel(band_index, bins[0]);
  bin.y = peel(band_index, bins[1]);
  int roi = peel(band_index, roi_count);
  y_store4(THREAD, y_t4(pool_bin(roi, bin, band_index)));
}
