#version 430
// Copies one bound buffer range to another of the same size: between a tensor and the staging ring, in either direction.
// A complete shader, which gl/transfers.py runs with one invocation for each 16 bytes.

layout(local_size_x = 256) in;

layout(std430, binding = 0) readonly restrict buffer source_block { uvec4 source[]; };
layout(std430, binding = 1) writeonly restrict buffer target_block { uvec4 target[]; };
layout(location = 0) uniform int vec4_count;

void main() {
  int i = int(gl_GlobalInvocationID.x);
  if (i < vec4_count) target[i] = source[i];
}
