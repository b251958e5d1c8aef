// y = scale times the magnitude of the Sobel gradient of x, over the last two axes.
// Coordinates outside the image are clamped to its edge.
// Params: width, height, scale.
// Threads: one for each element of y.

void main() {
  int plane = THREAD;
  int column = peel(plane, width);
  int row = peel(plane, height);
  vec2 gradient = vec2(0.0);
  for (int dy = -1; dy <= 1; dy++) {
    for (int dx = -1; dx <= 1; dx++) {
      ivec2 neighbour = clamp(ivec2(column + dx, row + dy), ivec2(0), ivec2(width.value, height.value) - 1);
      float value = x_load((plane * height.value + neighbour.y) * width.value + neighbour.x);
      gradient += value * vec2(dx * (2 - abs(dy)), dy * (2 - abs(dx)));
    }
  }
  y_store(THREAD, scale * length(gradient));
}
