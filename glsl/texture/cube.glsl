// Directions and the faces of a cube. In a face's frame (a, b, m), a runs along its width, b along its height, and m
// points out of it.

#include "lib/divide.glsl"

int get_face(vec3 direction) {
  vec3 size = abs(direction);
  if (size.z >= size.x && size.z >= size.y) return 4 + int(direction.z < 0.0);
  return size.y >= size.x ? 2 + int(direction.y < 0.0) : int(direction.x < 0.0);
}

vec3 to_face(int face, vec3 d) {
  float s = (face & 1) == 0 ? 1.0 : -1.0;
  if (face < 2) return vec3(-s * d.z, -d.y, s * d.x);
  return face < 4 ? vec3(d.x, s * d.z, s * d.y) : vec3(s * d.x, -d.y, s * d.z);
}

vec3 from_face(int face, vec3 f) {
  float s = (face & 1) == 0 ? 1.0 : -1.0;
  if (face < 2) return vec3(s * f.z, -f.y, -s * f.x);
  return face < 4 ? vec3(f.x, s * f.z, s * f.y) : vec3(s * f.x, -f.y, s * f.z);
}

// Moves a texel that lies just off one edge onto the neighbouring face. In half texels, all values are integers.
void cross_edge(inout int face, inout ivec2 texel, int side) {
  vec3 direction = from_face(face, vec3(2 * texel + 1 - side, side));
  face = get_face(direction);
  texel = clamp((ivec2(to_face(face, direction).xy) + side - 1) >> 1, 0, side - 1);
}

// (a/m, b/m), correctly rounded: a GPU's division is not, and would move samples across texel boundaries.
vec2 project_to_face(vec3 f) { return vec2(op_divide(f.x, f.z), op_divide(f.y, f.z)); }
