// Loads operand A from the concatenated channels of up to four channels-last images: a, a1, a2 and a3. A row is a
// pixel.
// Defines: IMAGE_COUNT. Image i holds the vec4s of K from image_starts[i] to image_starts[i + 1] - 1.

#define Row int
struct KIndex { int image; int k_vec4; int pitch; bool is_valid; };

Row locate_row(int batch, int row) { return row; }

KIndex locate_k(int k_vec4) {
  int image = 0, start = 0, end = image_starts[1];
  for (int i = 1; i < IMAGE_COUNT; i++) {
    int reached = int(k_vec4 >= image_starts[i]);
    image += reached;
    start += reached * (image_starts[i] - start);
    end += reached * (image_starts[i + 1] - end);
  }
  return KIndex(image, min(k_vec4, end - 1) - start, end - start, k_vec4 < end);
}

#ifdef a_load4  // the kernel completes the loads later: see gemm/operands.glsl
#define LOAD(x) x##_start_load4
#else
#define LOAD(x) x##_load4
#endif

#define HAS_A(row, k_index) (k_index.is_valid)
T4 load_a(Row row, KIndex k_index) {
  int index = row * k_index.pitch + k_index.k_vec4;
#if IMAGE_COUNT > 3
  if (k_index.image == 3) return LOAD(a3)(index);
#endif
#if IMAGE_COUNT > 2
  if (k_index.image == 2) return LOAD(a2)(index);
#endif
  if (k_index.image == 1) return LOAD(a1)(index);
  return a_load4(index);
}
