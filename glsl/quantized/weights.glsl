// Operand B as quantised weights, dequantised as they are loaded.
// Defines: those of table.glsl; WORD_LOADS, if b is viewed as 32-bit words, four to a packed group, and no group spans
// two blocks. Otherwise, with IS_4BIT, an element of b holds four values.

#include "quantized/table.glsl"

struct Column { int first_group; int table_index; Scaling scaling; };

Column locate_column(int batch, int column_vec4) {
  column_vec4 = min(column_vec4, column_vec4_count - 1);
  int table_index = batch * column_vec4_count + column_vec4;
  return Column(batch * k_group_count * column_vec4_count + column_vec4, table_index, load_scaling(table_index, 0));
}

Scaling get_scaling(Column column, int k) {
#if BLOCKED
  return load_scaling(column.table_index, k);
#else
  return column.scaling;
#endif
}

T4 load_b(Column column, int k) {
  k = min(k, k_size - 1);
  int index = (column.first_group + (k >> GROUP_K_SHIFT) * column_vec4_count) * GROUP_K + (k & (GROUP_K - 1));
#ifdef WORD_LOADS
  uvec4 values = unpack_values(b_load(index >> IS_4BIT) >> (16 * (index & IS_4BIT)));
#elif IS_4BIT
  uvec4 values = unpack_values(b_load(index));
#else
  uvec4 values = b_load4(index);
#endif
  Scaling scaling = get_scaling(column, k);
  return (T4(ivec4(values)) - scaling.zero_points) * scaling.scale;
}

#ifdef WORD_LOADS
#define FRAGMENT_VEC4S (1 + IS_4BIT)
struct Fragment { uvec4 words; Scaling scaling; };

Fragment load_fragment(Column column, int k_vec4) {
  int k_group = min(k_vec4 >> IS_4BIT, k_group_count - 1);
  return Fragment(b_load4(column.first_group + k_group * column_vec4_count),
                  get_scaling(column, k_group * GROUP_K));
}

T4 get_fragment_value(Fragment fragment, int k_vec4, int k) {
  return T4(ivec4(unpack_values(fragment.words[k >> IS_4BIT] >> (16 * (k & IS_4BIT))))) -
         fragment.scaling.zero_points;
}

T4 scale_fragment_sum(Fragment fragment, T4 sum) { return sum * fragment.scaling.scale; }
#endif
