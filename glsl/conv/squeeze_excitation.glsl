// Shared by squeeze.comp and excite.comp. A workgroup has a block of 32 channels in a chunk of one image's pixels.
// Threads: the block's vec4s change fastest, then PIXEL_THREADS lanes that stride over the pixels.

const int BLOCK_VEC4S = 8, BLOCK_CHANNELS = 4 * BLOCK_VEC4S, PIXEL_THREADS = LOCAL_SIZE / BLOCK_VEC4S;
const int LOADS_IN_FLIGHT = 4;

shared vec4 shared_partials[LOCAL_SIZE];
shared float channel_sums[BLOCK_CHANNELS];

int image, channel_block, lane, unclamped_vec4, first_pixel, end_pixel;

void locate_thread() {
  image = GROUP;
  lane = LOCAL;
  channel_block = peel(image, channel_block_count);
  unclamped_vec4 = BLOCK_VEC4S * channel_block + peel(lane, BLOCK_VEC4S);
  first_pixel = chunk_size * peel(image, chunk_count);
  end_pixel = min(first_pixel + chunk_size, pixel_count);
}

// Clamps to the chunk's last pixel and to the last vec4 of channels.
int get_vec4_index(int pixel) {
  return (image * pixel_count + min(pixel, end_pixel - 1)) * channel_vec4_count +
      min(unclamped_vec4, channel_vec4_count - 1);
}

// Sums the lanes' values for each channel into channel_sums.
void reduce_lanes(vec4 value) {
  shared_partials[LOCAL] = value;
  barrier();
  if (LOCAL < BLOCK_VEC4S) {
    vec4 sum = vec4(0);
    for (int i = 0; i < PIXEL_THREADS; i++) sum += shared_partials[i * BLOCK_VEC4S + LOCAL];
    for (int k = 0; k < 4; k++) channel_sums[4 * LOCAL + k] = sum[k];
  }
  barrier();
}
