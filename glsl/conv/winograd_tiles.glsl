// The 4 × 4 tiles of the output, and the pixels of x that they read. A transform covers one vec4 of channels of one
// tile.

int transform_index, column_vec4, image;
ivec2 tile_origin;  // the tile's first pixel

void locate_transform(int index) {
  transform_index = index;
  column_vec4 = peel(index, row_vec4_count);
  image = first_tile + index;
  tile_origin.x = 4 * peel(image, tile_counts[0]);
  tile_origin.y = 4 * peel(image, tile_counts[1]);
}

// `padded_position` is relative to the start of the padding.
vec4 load_pixel(ivec2 padded_position, int channel_vec4) {
  ivec2 size = ivec2(input_size[0], input_size[1]), position = padded_position - ivec2(pads[0], pads[1]);
  ivec2 clamped = clamp(position, ivec2(0), size - 1);
  vec4 value = x_load4(((image * size.y + clamped.y) * size.x + clamped.x) * channel_vec4_count + channel_vec4);
  return mix(vec4(0), value, bvec4(position == clamped));
}
