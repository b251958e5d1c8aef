// y[sample, vec4 of channels] = those channels' contribution to the gradient with respect to coords, given the
// gradient dy with respect to the samples of the texture x.
// Defines: those of footprint.glsl and rows.glsl.
// Threads: see fill_rows.glsl.

#include "texture/footprint.glsl"
#include "texture/fetch.glsl"

ROW_READER(dy)

vec4 compute_channels(int row, int first, int count) {
  int channel = 4 * peel(row, channel_vec4s);
  vec4 grad = dy_row(row, channel, channels - channel);
  Point p = locate_sample(row);
  if (LINEAR == 0 || p.level_count == 0 || first > 2) return vec4(0.0);
  vec2 uv_grad = vec2(0.0);
  FOR_EACH_LEVEL(level_offset, p) {
    Footprint f = compute_footprint(p, level_offset);
    mat4 taps = fetch_texels(f.level, f.texels, channel, channels - channel);
    // Each row of derivatives sums to zero. Subtracting the first tap avoids cancellation on a smooth texture.
    for (int tap = 1; tap < 4; tap++) {
      vec4 difference = mix(taps[tap] - taps[0], vec4(0.0), bvec4(SEAMLESS != 0 && f.texels[tap] == DROPPED));
      uv_grad += vec2(f.dw_du[tap], f.dw_dv[tap]) * dot(grad, difference);
    }
  }
#if CUBE
  vec3 gradient =
      from_face(p.face, vec3(uv_grad, -dot(uv_grad, project_to_face(p.face_direction))) * 0.5 / p.face_direction.z);
#else
  vec3 gradient = vec3(uv_grad, 0.0);
#endif
  return first == 0 ? vec4(gradient, 0.0) : first == 1 ? vec4(gradient.yz, 0.0, 0.0) : vec4(gradient.z, vec3(0.0));
}

#include "texture/fill_rows.glsl"
