// y[image, pixel] = theta[image] · (the pixel's coordinates in [-1, 1], 1).
// Defines: RANK, the number of spatial axes; ALIGN_CORNERS; T, the type to compute in.
// Threads: one for each element of y.

void main() {
  int image = THREAD;
  int component = peel(image, RANK);
  T coords[RANK];
  for (int axis = 0; axis < RANK; axis++) {
    int size = output_size[axis].value, index = peel(image, output_size[axis]);
    coords[axis] = ALIGN_CORNERS != 0 && size == 1 ? T(-1) : T(2 * index + 1 - size) / T(size - ALIGN_CORNERS);
  }
  int row = (image * RANK + component) * (RANK + 1);
  T sum = T(0);
  for (int axis = 0; axis < RANK; axis++) sum += theta_load(row + axis) * coords[axis];
  y_store(THREAD, sum + theta_load(row + RANK));
}
