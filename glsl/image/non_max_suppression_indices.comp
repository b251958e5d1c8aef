// y[row] = (image, class, box), for the boxes that non_max_suppression.comp selected.
// `ends` is the prefix sum of its counts, one for each segment: a class of an image.
// Threads: one for each row of y.

void main() {
  int segment = 0;
  for (int last = segment_count - 1; segment < last;) {
    int middle = (segment + last) >> 1;
    if (ends_load(middle) > THREAD) last = middle;
    else segment = middle + 1;
  }
  int box = selected_load(segment * capacity + THREAD - (segment > 0 ? ends_load(segment - 1) : 0));
  y_store(3 * THREAD + 1, y_t(peel(segment, class_count)));
  y_store(3 * THREAD, y_t(segment));
  y_store(3 * THREAD + 2, y_t(box));
}
