// Draws the frame, a preview of the classifier's input, and a labelled bar for each of the TOP_K classes.

uniform sampler2D frame;
uniform sampler2D preview;
uniform sampler2D label_atlas;  // one cell of LABEL_SIZE for each class, ATLAS_COLUMNS per row
layout(std430, binding = 0) readonly buffer Probabilities { float probabilities[]; };
layout(std430, binding = 1) readonly buffer Classes { int classes[]; };
out vec4 colour;

const int MARGIN = 12, ROW_PITCH = LABEL_SIZE.y + 4;

void main() {
  ivec2 pixel = ivec2(gl_FragCoord.xy), size = textureSize(frame, 0);
  colour = texelFetch(frame, pixel, 0);
  ivec2 preview_pixel = pixel - MARGIN;
  if (preview_pixel == clamp(preview_pixel, ivec2(0), textureSize(preview, 0) - 1)) {
    colour = texelFetch(preview, preview_pixel, 0);
  }

  ivec2 panel_pixel = ivec2(pixel.x, size.y - 1 - pixel.y) - MARGIN;
  if (any(lessThan(panel_pixel, ivec2(0)))) return;
  int rank = panel_pixel.y / ROW_PITCH;
  ivec2 bar_pixel = ivec2(panel_pixel.x, panel_pixel.y % ROW_PITCH);
  if (rank >= TOP_K || any(greaterThanEqual(bar_pixel, LABEL_SIZE))) return;
  colour.rgb = bar_pixel.x < probabilities[rank] * LABEL_SIZE.x ? vec3(0.1, 0.55, 0.25) : 0.25 * colour.rgb;
  ivec2 cell = ivec2(classes[rank] % ATLAS_COLUMNS, classes[rank] / ATLAS_COLUMNS);
  colour.rgb = mix(colour.rgb, vec3(1.0), texelFetch(label_atlas, cell * LABEL_SIZE + bar_pixel, 0).r);
}
