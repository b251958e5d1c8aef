// Tensors whose last axis is contiguous: element (row, channel) is stored at row * <name>_stride + channel.
// ROW_READER(x) declares x_row(row, first, count): `count` channels from `first` on, and zeros after them.
// Defines: <name>_LOADS, the maximum number of scalar loads in one call, or 0 if `first` and the stride are always
// multiples of four.

// No load is under a branch, so that all are in flight together.
#define ROW_READER(x)                                                                  \
  vec4 x##_row(int row, int first, int count) {                                        \
    int index = row * x##_stride + first;                                              \
    if (x##_LOADS == 0) return x##_load4(index >> 2);                                  \
    vec4 values = vec4(0.0);                                                           \
    for (int k = 0; k < x##_LOADS; k++) values[k] = x##_load(index + min(k, count - 1)); \
    return mix(vec4(0.0), values, lessThan(ivec4(0, 1, 2, 3), ivec4(count)));          \
  }
