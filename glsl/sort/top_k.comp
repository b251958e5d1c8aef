// Splits the middle axis of x, which is [outer, extent, inner_size], into chunks, and writes the indices of each chunk's
// first k elements in sorted order, as runs for sort.comp.
// Defines: ELEMENTS_PER_THREAD; BIT_WIDTH, IS_FLOAT and IS_SIGNED of x's dtype. LOCAL_SIZE is at least 2k.
// Threads: a workgroup for each chunk. The k-th of its invocations' best elements is a threshold that at least k
// elements reach, and few others. Only those candidates are sorted.

#include "lib/unroll.glsl"

// An entry is a key and an index. The larger key comes first, and of equal keys the lower index.
shared uvec2 entries[LOCAL_SIZE / 2 * ELEMENTS_PER_THREAD];
shared uvec2 shared_threshold;
shared int candidate_count;

bool is_before(uvec2 a, uvec2 b) { return bool(uint(a.x > b.x) | (uint(a.x == b.x) & uint(a.y < b.y))); }

// Returns the rank of `entry` among the first `count` entries.
int compute_rank(int count, uvec2 entry) {
  int rank = 0;
  for (int i = 0; i < count; i++) rank += int(is_before(entries[i], entry));
  return rank;
}

// Maps an element's bits to an unsigned integer with the order of compare.glsl.
uint encode_key(uint bits) {
  const uint SIGN_BIT = 1u << (BIT_WIDTH - 1);
#if IS_FLOAT
  const uint INFINITY_BITS = BIT_WIDTH == 16 ? 0x7c00u : 0x7f800000u;
  uint magnitude = min(bits & (SIGN_BIT - 1u), INFINITY_BITS + 1u);  // all NaNs get one key
  uint is_negative = uint(bits >= SIGN_BIT) & uint(magnitude <= INFINITY_BITS);
  return SIGN_BIT + magnitude * (1u - 2u * is_negative);
#else
  return IS_SIGNED != 0 ? bits ^ SIGN_BIT : bits;
#endif
}

void main() {
  int outer_index = GROUP, first_index = peel(outer_index, run_count) * (ELEMENTS_PER_THREAD * LOCAL_SIZE) + LOCAL;
  int inner_index = peel(outer_index, inner_size), row_offset = outer_index * extent * inner_size.value + inner_index;
  uint keys[ELEMENTS_PER_THREAD];
  for (int j = 0; j < ELEMENTS_PER_THREAD; j++) {
    keys[j] = x_bits(row_offset + min(first_index + j * LOCAL_SIZE, extent - 1) * inner_size.value);
  }
  uvec2 best = uvec2(0, first_index);
  for (int j = 0; j < ELEMENTS_PER_THREAD; j++) {
    int index = first_index + j * LOCAL_SIZE;
    keys[j] = (encode_key(keys[j]) ^ key_xor_mask) * uint(index < extent);
    best = uvec2(max(best.x, keys[j]), best.y + uint(keys[j] > best.x) * (uint(index) - best.y));
  }
  entries[LOCAL] = best;
  if (LOCAL == 0) candidate_count = 0;
  barrier();

  if (compute_rank(LOCAL_SIZE, best) == k - 1) shared_threshold = best;
  barrier();

  uvec2 threshold = shared_threshold;
  for (int j = 0; j < ELEMENTS_PER_THREAD; j++) {
    uvec2 entry = uvec2(keys[j], first_index + j * LOCAL_SIZE);
    if (!is_before(threshold, entry) && int(entry.y) < extent) entries[atomicAdd(candidate_count, 1)] = entry;
  }
  barrier();

  for (int i = LOCAL; i < candidate_count; i += LOCAL_SIZE) {
    int rank = compute_rank(candidate_count, entries[i]);
    if (rank < k) runs_store(GROUP * k + rank, int(entries[i].y));
  }
}
