// Template: one pass of normalization.comp over a row. Every lane of the thread group gets the same result.

#define UNUSED 0.0, 0.0, 0.0, 0.0

float compute_statistic$n(bool must_load) {
  float total = identity$n(0.0, 0.0, UNUSED);
  for (int start = LANE; start < item_count; start += ITEMS_PER_THREAD * LANE_COUNT) {
    if (must_load) load_items(start);
    for (int j = 0; j < ITEMS_PER_THREAD; j++) {
      float term = prologue$n(items[j][0], statistics[0], UNUSED);
      for (int k = 1; k < VECTOR_WIDTH; k++) term = combine$n(term, prologue$n(items[j][k], statistics[0], UNUSED), UNUSED);
      total = mix(total, combine$n(total, term, UNUSED), start + j * LANE_COUNT < item_count);
    }
  }
#if !SINGLE_LANE
  for (int mask = 1; mask < LANE_COUNT; mask *= 2) total = combine$n(total, shuffle_xor(total, mask), UNUSED);
#endif
  return epilogue$n(total, statistics[0], UNUSED);
}
