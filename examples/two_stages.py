"""The two stages of an execution: `onResize` once, then `onExecute` to permute each frame from NCHW to NHWC."""

import numpy as np

from glbackend import GLBackend, GLPermute


def main() -> None:
    frames = np.random.default_rng(0).random((10, 1, 3, 240, 320), np.float32)
    with GLBackend() as backend:
        x = backend.empty(frames[0].shape, storage="image")
        permute = GLPermute(backend, dims=(0, 2, 3, 1))
        (y,) = permute.outputs_for([x])
        permute.onResize([x], [y])  # once for each shape: programs, scratch memory, group counts
        match_count = 0
        for frame in frames:
            x.write(frame)
            permute.onExecute([x], [y])  # every run: bind and dispatch, nothing else
            match_count += np.array_equal(y.numpy(), frame.transpose(0, 2, 3, 1))
        print(f"{x} to {y} on {backend.device.name}: {match_count} of {len(frames)} frames equal NumPy's")


if __name__ == "__main__":
    main()
