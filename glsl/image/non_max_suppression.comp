// Greedy non-maximum suppression of the boxes of one class, which `order` and `scores` list by descending score.
// Candidates are processed in chunks of 64. The workgroup computes a chunk's pairwise overlaps, selects from the chunk,
// and suppresses in `live` the later candidates that overlap a selected box. A dispatch covers ranks [start, stop).
// Defines: CENTERED, for boxes given by centre and size; HAS_THRESHOLD, if there is a score_threshold.
// Threads: a workgroup of 512 for each class of each image. Only invocation i accesses `live` at i, i + 512, ...

#include "lib/divide.glsl"

#define CHUNK 64
#define SUPPRESSED (-1)
#define BELOW_THRESHOLD (-2)  // and so are all later ones

shared vec4 chunk_boxes[CHUNK];
shared uint overlap_masks[CHUNK][2];  // for each candidate, a bit for each earlier one of the chunk that overlaps it
shared bool chunk_live[CHUNK];

// The lower corner, then the upper.
vec4 load_box(int index) {
  vec4 box = boxes_load4(divide(GROUP, class_count) * box_count + max(index, 0));
  return CENTERED != 0 ? box.xyxy + vec4(-box.zw, box.zw) * 0.5 : vec4(min(box.xy, box.zw), max(box.xy, box.zw));
}

bool exceeds_iou(vec4 a, vec4 b) {
  vec2 sides = min(a.zw, b.zw) - max(a.xy, b.xy);
  if (!(sides.x > 0.0 && sides.y > 0.0)) return false;
  precise float intersection_area = sides.x * sides.y;
  precise float union_area = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y) - intersection_area;
  return op_divide(intersection_area, union_area) > iou_threshold;
}

bool is_below_threshold(float score) { return HAS_THRESHOLD != 0 && score <= score_threshold; }

uvec2 make_bit_mask(int chunk_index) {
  return chunk_index < 32 ? uvec2(1u << chunk_index, 0u) : uvec2(0u, 1u << (chunk_index - 32));
}

void compute_overlap_masks() {
  int chunk_index = LOCAL >> 3, first = 8 * (LOCAL & 7);
  uint mask = 0u;
  for (int other = first; other < min(first + 8, chunk_index); other++) {
    if (exceeds_iou(chunk_boxes[chunk_index], chunk_boxes[other])) mask |= 1u << (other & 31);
  }
  if (mask != 0u) atomicOr(overlap_masks[chunk_index][first >> 5], mask);
}

void suppress_later_boxes(int first_rank, uvec2 selected_mask) {
  for (int rank = first_rank + ((LOCAL - first_rank) & (LOCAL_SIZE - 1)); rank < box_count; rank += LOCAL_SIZE) {
    int index = live_load(GROUP * box_count + rank);
    if (index == BELOW_THRESHOLD) break;
    vec4 box = load_box(index);
    for (uvec2 remaining = index == SUPPRESSED ? uvec2(0u) : selected_mask; remaining != uvec2(0u);) {
      int chunk_index = remaining.x != 0u ? findLSB(remaining.x) : 32 + findLSB(remaining.y);
      remaining ^= make_bit_mask(chunk_index);
      if (exceeds_iou(box, chunk_boxes[chunk_index])) {
        live_store(GROUP * box_count + rank, SUPPRESSED);
        break;
      }
    }
  }
}

void main() {
  int segment_offset = GROUP * box_count;
  int count = previous_counts_load(GROUP);
  for (int rank = LOCAL; start == 0 && rank < box_count; rank += LOCAL_SIZE) {
    float score = scores_load(segment_offset + rank);
    live_store(segment_offset + rank,
               is_below_threshold(score) ? BELOW_THRESHOLD :
               HAS_THRESHOLD != 0 && isnan(score) ? SUPPRESSED : order_load(segment_offset + rank));
  }
  for (int first_rank = start; first_rank < stop && count < capacity &&
       !is_below_threshold(scores_load(segment_offset + first_rank)); first_rank += CHUNK) {
    int load_index = (LOCAL - first_rank) & (LOCAL_SIZE - 1), index = SUPPRESSED;
    if (load_index < CHUNK) {
      if (first_rank + load_index < box_count) index = live_load(segment_offset + first_rank + load_index);
      chunk_boxes[load_index] = load_box(index);
      chunk_live[load_index] = index >= 0;
      overlap_masks[load_index][0] = overlap_masks[load_index][1] = 0u;
    }
    barrier();
    compute_overlap_masks();
    barrier();
    uvec2 selected_mask = uvec2(0u);
    int output_index = -1;
    for (int chunk_index = 0; chunk_index < CHUNK; chunk_index++) {
      uvec2 conflicts = selected_mask & uvec2(overlap_masks[chunk_index][0], overlap_masks[chunk_index][1]);
      uint is_selected =
          uint(chunk_live[chunk_index]) & uint((conflicts.x | conflicts.y) == 0u) & uint(count < capacity);
      output_index = is_selected != 0u && chunk_index == load_index ? count : output_index;
      selected_mask |= make_bit_mask(chunk_index) * is_selected;
      count += int(is_selected);
    }
    if (output_index >= 0) selected_store(GROUP * capacity + output_index, index);
    if (count < capacity && selected_mask != uvec2(0u)) suppress_later_boxes(first_rank + CHUNK, selected_mask);
    barrier();
  }
  if (LOCAL == 0) counts_store(GROUP, count);
}
