// Like grad_scatter.comp, for up to four channels and no mipmaps. Neighbouring samples often share texels, so a tile of
// samples first accumulates in a shared-memory window of the texture. Outliers, with taps outside it, are scattered.
// Defines: CHANNELS; SIDE of the window; those of grad_scatter.comp.
// Threads: a workgroup for each tile of samples, and an invocation for each sample.

#include <extensions>
#include "texture/scatter.glsl"

ROW_READER(dy)

#define TEXELS (SIDE * SIDE)
#define ELEMENTS (CHANNELS * TEXELS)
#define RECORD_WORDS 9  // words for an outlier: its texels, their weights and its sample index

// First the window's low words and its high ones, channel by channel. Then the outliers' records.
shared uint words[2 * ELEMENTS > RECORD_WORDS * LOCAL_SIZE ? 2 * ELEMENTS : RECORD_WORDS * LOCAL_SIZE];
shared int outlier_count;

int get_sample_index(ivec2 index2d) {
  return min(index2d.y, sample_rows - 1) * sample_columns + min(index2d.x, sample_columns - 1);
}

// Returns false, and adds nothing, for an outlier.
bool add_to_window(Footprint f, vec4 grad, int first_texel, int exponent) {
  ivec4 window_texels;
  int max_offset = 0;
  for (int tap = 0; tap < TAPS; tap++) {
    int row = f.texels[tap] - first_texel & 0x7fffffff, column = peel(row, width);
    max_offset = max(max_offset, max(row, column) & -int(f.texels[tap] != DROPPED));
    window_texels[tap] = row * SIDE + column;
  }
  for (int channel = 0; channel < CHANNELS; channel++) max_offset |= SIDE & -int(!is_finite(grad[channel]));
  if (max_offset >= SIDE) return false;
  for (int tap = 0; tap < TAPS; tap++) {
    if (f.texels[tap] == DROPPED) continue;
    for (int channel = 0; channel < CHANNELS; channel++) {
      precise float value = f.weights[tap] * grad[channel];
      uvec2 v = to_fixed(value, exponent);
      int element = channel * TEXELS + window_texels[tap];
      atomicAdd(words[ELEMENTS + element], compute_high_addend(v, atomicAdd(words[element], v.x)));
    }
  }
  return true;
}

void add_window_to_sums(int first_texel) {
  for (int index = LOCAL; index < ELEMENTS; index += LOCAL_SIZE) {
    int row = index, channel = peel(row, CHANNELS), element = channel * TEXELS + row, column = peel(row, SIDE);
    uvec2 sum = uvec2(words[element], words[ELEMENTS + element]);
    if (sum != uvec2(0u)) add_to_sum((first_texel + row * width.value + column) * CHANNELS + channel, sum);
  }
}

// Invocations take their channels and columns as in grad_scatter.comp.
void scatter_outliers(int exponent) {
  for (int lane = LOCAL; lane < outlier_count * COLUMN_LANES * CHANNELS; lane += LOCAL_SIZE) {
    int outlier = lane, channel = peel(outlier, CHANNELS), column = peel(outlier, COLUMN_LANES);
    float grad = dy_load(int(words[outlier * RECORD_WORDS + 8]) * dy_stride + channel);
    for (int tap = 0; tap < TAPS; tap += COLUMN_LANES) {
      int word = outlier * RECORD_WORDS + tap + column;
      add_tap(int(words[word]), channel, uintBitsToFloat(words[word + 4]), grad, exponent);
    }
  }
}

void main() {
  ivec2 size = ivec2(tile_width.value, tile_height), corner = ivec2(0, GROUP), index2d = ivec2(0, LOCAL);
  corner.x = peel(corner.y, tile_columns);
  corner *= size;
  index2d.x = peel(index2d.y, tile_width);
  index2d += corner;
  int sample_index = get_sample_index(index2d), exponent = get_scale_exponent();
  vec4 grad = dy_row(sample_index, 0, CHANNELS);
  Point p = locate_sample(sample_index), center = locate_sample(get_sample_index(corner + (size >> 1)));
  Footprint f = compute_footprint(p, 0);
  int first_texel = compute_footprint(center, 0).texels.x - window_margin;

  for (int word = LOCAL; word < 2 * ELEMENTS; word += LOCAL_SIZE) words[word] = 0u;
  if (LOCAL == 0) outlier_count = 0;
  barrier();
  int outlier = -1;
  bool is_valid = p.level_count > 0 && index2d.x < sample_columns && index2d.y < sample_rows;
  if (is_valid && !add_to_window(f, grad, first_texel, exponent)) outlier = atomicAdd(outlier_count, 1);
  barrier();
  add_window_to_sums(first_texel);
  barrier();
  if (outlier >= 0) {
    for (int tap = 0; tap < TAPS; tap++) {
      words[outlier * RECORD_WORDS + tap] = uint(f.texels[tap]);
      words[outlier * RECORD_WORDS + 4 + tap] = floatBitsToUint(f.weights[tap]);
    }
    words[outlier * RECORD_WORDS + 8] = uint(sample_index);
  }
  barrier();
  scatter_outliers(exponent);
}
