// y[bin, band] = a triangle that rises from bin edges[band] to 1 at edges[band + 1], and falls to edges[band + 2].
// Defines: T, the type to compute in.
// Threads: one for each element of y.

void main() {
  int bin = THREAD;
  int band = peel(bin, band_count);
  int peak = edges_load(band + 1), zero_bin = edges_load(bin < peak ? band : band + 2);
  int peak_distance = abs(bin - peak), slope_width = abs(zero_bin - peak);
  y_store(THREAD, y_t(peak_distance == 0 ? T(1) : T(max(slope_width - peak_distance, 0)) / T(max(slope_width, 1))));
}
