// Applies the epilogue to four sums and stores them. Its operands can be loaded before the sums are computed.
// Defines: T4, the type of four accumulators; Y_VEC4_ALIGNED, if every row of y starts on a vec4 boundary and does not
// share its last vec4.

#include <epilogue>

int get_result_index(int batch, int row, int column_vec4) {
  return batch * y_batch_stride + row * y_row_stride + 4 * column_vec4;
}

Operands load_operands(int batch, int row, int column_vec4) {
  return fetch_operands(get_result_index(batch, row, column_vec4), batch * column_count + 4 * column_vec4,
      column_count - 4 * column_vec4);
}

void store_with_operands(Operands operands, int batch, int row, int column_vec4, T4 sum) {
  int index = get_result_index(batch, row, column_vec4), lane_count = column_count - 4 * column_vec4;
  y_t4 value = apply_epilogue(sum, operands);
#if Y_VEC4_ALIGNED
  y_store4(index >> 2, y_t4(value.x, lane_count > 1 ? value.y : y_t(0), lane_count > 2 ? value.z : y_t(0),
      lane_count > 3 ? value.w : y_t(0)));
#else
  y_store(index, value.x);
  if (lane_count > 1) y_store(index + 1, value.y);
  if (lane_count > 2) y_store(index + 2, value.z);
  if (lane_count > 3) y_store(index + 3, value.w);
  if (column_vec4 == 0 && batch == last_batch) {
    for (int k = 0; k < padding_lane_count; k++) y_store(index + column_count + k, y_t(0));
  }
#endif
}

void store_result(int batch, int row, int column_vec4, T4 sum) {
  store_with_operands(load_operands(batch, row, column_vec4), batch, row, column_vec4, sum);
}
