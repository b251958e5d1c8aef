// Decodes GGUF blocks: x holds BLOCK_BYTES bytes for every BLOCK_SIZE elements.
// Defines: BLOCK_SIZE, BLOCK_BYTES, and the format's name.
// Threads: one for each vec4 of y.

int block_offset;  // in bytes

int load_u8(int offset) { return int(x_load(block_offset + offset)); }
int load_i8(int offset) { return bitfieldExtract(load_u8(offset), 0, 8); }
uint load_u16(int offset) { return uint(load_u8(offset) | load_u8(offset + 1) << 8); }
float load_f16(int offset) { return unpackHalf2x16(load_u16(offset)).x; }

// Bit field i. Each stripe of `width` bytes holds the lowest fields of all its bytes first, then the next higher ones.
int load_field(int offset, int bits, int width, int i) {
  int column = peel(i, width);
  int plane = peel(i, 8 / bits);
  return (load_u8(offset + i * width + column) >> (plane * bits)) & ((1 << bits) - 1);
}

// As load_field, for five base-3 digits in each byte, stored as a fraction of 256.
int load_trit(int offset, int width, int i) {
  const int powers[5] = int[](1, 3, 9, 27, 81);
  int column = peel(i, width);
  return ((load_u8(offset + column) * powers[i]) & 255) * 3 >> 8;
}

int lookup_iq4(int code) {
  const int levels[16] = int[](-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);
  return levels[code];
}

// Twice the value of a float with 2 bits of exponent and 1 of mantissa.
int decode_fp4_x2(int code) {
  int magnitude = (code & 7) < 2 ? code & 1 : (2 + (code & 1)) << (((code & 7) >> 1) - 1);
  return code < 8 ? magnitude : -magnitude;
}

// One of the eight 6-bit scales or minima of Q4_K and Q5_K.
int load_6bit(int is_minimum, int group) {
  int low_byte = load_u8(4 + 4 * is_minimum + (group & 3));
  return group < 4 ? low_byte & 63 : load_field(12, 4, 4, 4 * is_minimum + (group & 3)) | (low_byte >> 6) << 4;
}

float decode_element(int i) {
#if defined(Q4_0)
  return load_f16(0) * (load_field(2, 4, 16, i) - 8);
#elif defined(Q4_1)
  return load_f16(0) * load_field(4, 4, 16, i) + load_f16(2);
#elif defined(Q5_0)
  return load_f16(0) * (load_field(6, 4, 16, i) + 16 * load_field(2, 1, 1, i) - 16);
#elif defined(Q5_1)
  return load_f16(0) * (load_field(8, 4, 16, i) + 16 * load_field(4, 1, 1, i)) + load_f16(2);
#elif defined(Q8_0) || defined(Q8_1)
  return load_f16(0) * load_i8(BLOCK_BYTES - BLOCK_SIZE + i);
#elif defined(Q2_K)
  return load_f16(80) * (load_u8(i >> 4) & 15) * load_field(16, 2, 32, i) - load_f16(82) * (load_u8(i >> 4) >> 4);
#elif defined(Q3_K)
  int scale = load_field(96, 4, 8, i >> 4) + 16 * load_field(104, 2, 4, i >> 4) - 32;
  return load_f16(108) * scale * (load_field(32, 2, 32, i) + 4 * load_field(0, 1, 32, i) - 4);
#elif defined(Q4_K) || defined(Q5_K)
  int value = load_field(BLOCK_BYTES - 128, 4, 32, i) + (BLOCK_BYTES > 144 ? 16 * load_field(16, 1, 32, i) : 0);
  return load_f16(0) * load_6bit(0, i >> 5) * value - load_f16(2) * load_6bit(1, i >> 5);
#elif defined(Q6_K)
  return load_f16(208) * load_i8(192 + (i >> 4)) * (load_field(0, 4, 64, i) + 16 * load_field(128, 2, 32, i) - 32);
#elif defined(Q8_K)
  return uintBitsToFloat(load_u16(0) | load_u16(2) << 16) * load_i8(4 + i);
#elif defined(IQ4_NL)
  return load_f16(0) * lookup_iq4(load_field(2, 4, 16, i));
#elif defined(IQ4_XS)
  int scale = load_field(4, 4, 1, i >> 5) + 16 * load_field(2, 2, 1, i >> 5) - 32;
  return load_f16(0) * scale * lookup_iq4(load_field(8, 4, 16, i));
#elif defined(TQ1_0)
  return load_f16(52) * ((i < 160 ? load_trit(0, 32, i) : i < 240 ? load_trit(32, 16, i - 160) : load_trit(48, 4, i - 240)) - 1);
#elif defined(TQ2_0)
  return load_f16(64) * (load_field(0, 2, 32, i) - 1);
#elif defined(MXFP4)
  // In two steps: ldexp is undefined beyond the range of floats.
  int exponent = load_u8(0) - 128;
  precise float value = ldexp(float(decode_fp4_x2(load_field(1, 4, 16, i))), exponent >> 1);
  value *= ldexp(1.0, exponent - (exponent >> 1));
  return value;
#elif defined(NVFP4)
  int code = load_u8(i >> 4), exponent = (code >> 3) & 15;
  float scale = code == 127 ? 0.0 : ldexp(float((code & 7) + (exponent > 0 ? 8 : 0)), max(exponent, 1) - 11);
  return scale * decode_fp4_x2(load_field(4, 4, 8, i));
#elif defined(Q1_0)
  return load_f16(0) * (2 * load_field(2, 1, 1, i) - 1);
#elif defined(Q2_0)
  return load_f16(0) * (load_field(2, 2, 1, i) - 1);
#endif
}

void main() {
  int block = 4 * THREAD;
  int i = peel(block, BLOCK_SIZE);
  block_offset = block * BLOCK_BYTES;
  y_store4(THREAD, y_t4(decode_element(i), decode_element(i + 1), decode_element(i + 2), decode_element(i + 3)));
}
