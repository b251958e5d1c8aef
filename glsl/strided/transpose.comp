// y[outer..., row, column] = x at `source_offset` plus a stride for each axis, where that of the rows is 1. Columns from
// `valid_column_count` on are padding lanes. The tile's shape is a uniform, so one program serves all sizes.
// Defines: ELEMENTS_PER_THREAD; OUTER_RANK.
// Threads: a workgroup for each tile, which it loads along the rows and stores along the columns.

const int TILE_SIZE = ELEMENTS_PER_THREAD * LOCAL_SIZE;
shared uint tile[TILE_SIZE + TILE_SIZE / 2];  // each column is padded by one element against bank conflicts

void main() {
  int index = GROUP;
  int first_column = peel(index, column_tile_count) << column_shift;
  int first_row = peel(index, row_tile_count) << row_shift;
  int source = source_offset, target = first_row * row_stride + first_column;
  for (int axis = 0; axis < OUTER_RANK; axis++) {
    int coordinate = peel(index, outer_extents[axis]);
    source += coordinate * source_strides[axis];
    target += coordinate * target_strides[axis];
  }
  int tile_height = 1 << row_shift, tile_width = 1 << column_shift;
  uint values[ELEMENTS_PER_THREAD];
  for (int j = 0; j < ELEMENTS_PER_THREAD; j++) {
    int element = LOCAL + j * LOCAL_SIZE;
    int row = min(first_row + (element & (tile_height - 1)), row_count - 1);
    int column = first_column + (element >> row_shift);
    uint value = x_load(source + row + min(column, valid_column_count - 1) * column_stride);
    values[j] = column < valid_column_count ? value : 0u;
  }
  for (int j = 0; j < ELEMENTS_PER_THREAD; j++) {
    int element = LOCAL + j * LOCAL_SIZE;
    tile[element + (element >> row_shift)] = values[j];
  }
  barrier();
  for (int j = 0; j < ELEMENTS_PER_THREAD; j++) {
    int element = LOCAL + j * LOCAL_SIZE;
    int row = element >> column_shift, column = element & (tile_width - 1);
    if (first_row + row < row_count && first_column + column < column_count) {
      y_store(target + row * row_stride + column, tile[column * (tile_height + 1) + row]);
    }
  }
}
