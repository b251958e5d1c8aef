// The start of every shader: invocation indices, exact integer division and bit packing.

layout(local_size_x = LOCAL_SIZE) in;

#if GRID_FOLDED
#define GROUP int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)
#else
#define GROUP int(gl_WorkGroupID.x)
#endif
#define LOCAL int(gl_LocalInvocationID.x)
#define THREAD (GROUP * LOCAL_SIZE + LOCAL)

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

// Returns i / d, for i >= 0.
int divide(int i, Divisor d) {
  uint high, low;
  umulExtended(uint(i) << 1, d.magic, high, low);
  return int(high >> d.shift);
}

// Splits off the fastest-changing coordinate of a flat index: returns i % d, and leaves i / d in i.
int peel(inout int i, Divisor d) {
  int quotient = divide(i, d);
  int remainder = i - quotient * d.value;
  i = quotient;
  return remainder;
}

// The same for a compile-time divisor. Unsigned division is cheaper, and is correct on llvmpipe.
int peel(inout int i, int d) {
  int remainder = int(uint(i) % uint(d));
  i = int(uint(i) / uint(d));
  return remainder;
}

// Conversions between four 8-bit or 16-bit elements and the 32-bit words that hold them.
uvec4 unpack_uint8x4(uint bytes) { return (uvec4(bytes) >> uvec4(0, 8, 16, 24)) & 0xffu; }
uint pack_uint8x4(uvec4 elements) { return elements.x | (elements.y << 8) | (elements.z << 16) | (elements.w << 24); }
uvec4 unpack_uint16x4(uvec2 words) { return (words.xxyy >> uvec4(0, 16, 0, 16)) & 0xffffu; }
uvec2 pack_uint16x4(uvec4 elements) { return elements.xz | (elements.yw << 16); }

// Returns the bits of the nearest float16, ties to even. packHalf2x16 may truncate, and may flush subnormals.
uint float16_bits(float value) {
#ifdef GL_NV_shader_thread_group
  // NVIDIA's does neither, but must not be fused with another conversion: see executions/elementwise/codegen.py.
  return packHalf2x16(vec2(value, 0.0));
#else
  uint bits = floatBitsToUint(value), magnitude = bits & 0x7fffffffu;
  uint normal = (magnitude - 0x38000000u + 0xfffu + ((magnitude >> 13) & 1u)) >> 13;
  uint subnormal = floatBitsToUint(uintBitsToFloat(magnitude) + 0.5) - 0x3f000000u;
  uint rounded = magnitude < 0x38800000u ? subnormal : min(normal, 0x7c00u);
  return ((bits >> 16) & 0x8000u) | (magnitude > 0x7f800000u ? 0x7e00u : rounded);
#endif
}
