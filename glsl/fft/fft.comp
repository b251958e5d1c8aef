// One pass of Stockham's FFT: combines `radix` transforms of length `input_span` into one of length `output_span`.
// Tensors are [signal, sample, inner, components]. The first pass reads frames of x, and the last may drop bins.
// Defines: COMPLEX, the type to compute in; X_COMPONENTS and Y_COMPONENTS, 1 for real and 2 for complex; HERMITIAN, if
// x is half of a real signal's spectrum; WINDOW and INPUT_FACTORS, which multiply the inputs; OUTPUT_FACTORS.
// Threads: one for each sample of y.

#define LOAD_COMPLEX(table, i) COMPLEX(table(2 * (i)), table(2 * (i) + 1))

COMPLEX complex_multiply(COMPLEX a, COMPLEX b) { return COMPLEX(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// Sample n of a frame, which is zero past its end.
COMPLEX load_sample(int start, int n) {
  bool mirror = HERMITIAN != 0 && 2 * n > frame_length;
  int source_index = mirror ? frame_length - n : n;
  bool present = n < frame_length && source_index < x_length;
  int index = start + source_index * int(present) * inner.value;
  COMPLEX value = X_COMPONENTS == 2 ? LOAD_COMPLEX(x_load, index) : COMPLEX(x_load(index), 0);
#if HERMITIAN
  value.y *= source_index == 0 || 2 * source_index == frame_length ? 0.0 : mirror ? -1.0 : 1.0;
#endif
#if WINDOW
  value *= window_load(n * int(present));
#endif
#if INPUT_FACTORS
  value = complex_multiply(value, LOAD_COMPLEX(input_factors_load, n * int(present)));
#endif
  return mix(COMPLEX(0), value, bvec2(present));
}

void main() {
  int signal = THREAD;
  int inner_index = peel(signal, inner), bin = peel(signal, bin_count), frame = peel(signal, frame_count);
  int start = (signal * x_length + frame * frame_step) * inner.value + inner_index;
  int block = bin;
  int frequency = peel(block, output_span);
  int first = block * input_span.value + frequency - divide(frequency, input_span) * input_span.value;
  COMPLEX sum = COMPLEX(0);
  int twiddle_index = 0;
  for (int r = 0; r < radix; r++) {
    sum += complex_multiply(load_sample(start, first + r * input_stride), LOAD_COMPLEX(twiddles_load, twiddle_index));
    twiddle_index += frequency * twiddle_stride;
    twiddle_index -= size * int(twiddle_index >= size);
  }
#if OUTPUT_FACTORS
  sum = complex_multiply(sum, LOAD_COMPLEX(output_factors_load, bin));
#endif
  sum /= COMPLEX(divisor);
  y_store(Y_COMPONENTS * THREAD, y_t(sum.x));
  if (Y_COMPONENTS == 2) y_store(2 * THREAD + 1, y_t(sum.y));
}
