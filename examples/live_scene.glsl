// A photo that sways above a chequered floor, ray-traced in a fragment shader: the application's own rendering.

uniform sampler2D photo;
uniform float time;
uniform float aspect;
in vec2 uv;
out vec4 colour;

void main() {
  vec3 eye = vec3(0.0, 0.25, 2.0), ray = normalize(vec3((uv - 0.5) * vec2(aspect, 1.0) - vec2(0.0, 0.11), -0.9));
  vec3 sky = mix(vec3(0.75, 0.80, 0.88), vec3(0.25, 0.40, 0.70), uv.y);
  colour = vec4(sky, 1.0);
  if (ray.y < 0.0) {
    float floor_distance = (-0.8 - eye.y) / ray.y;
    vec2 tile = floor(2.0 * (eye + floor_distance * ray).xz);
    colour.rgb = mix(sky, vec3(0.35 + 0.15 * mod(tile.x + tile.y, 2.0)), exp(-0.15 * floor_distance));
  }
  float angle = 0.6 * sin(time);
  vec3 tangent = vec3(cos(angle), 0.0, sin(angle)), normal = cross(tangent, vec3(0.0, 1.0, 0.0));
  vec3 hit = eye - dot(eye, normal) / dot(ray, normal) * ray;
  vec2 size = vec2(textureSize(photo, 0));
  vec2 photo_uv = 0.5 + vec2(dot(hit, tangent) * size.y / size.x, -hit.y) / 1.5;
  vec3 photo_colour = texture(photo, photo_uv).rgb;
  if (photo_uv == clamp(photo_uv, 0.0, 1.0)) colour.rgb = photo_colour;
}
