"""A custom operator: the Sobel edge filter, implemented by the shader sobel.comp and one `Execution` subclass."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from glbackend import Divisor, Execution, GLBackend, InvalidArgumentError, Tensor, TensorSpec
from glbackend import functional as F


class Sobel(Execution):
    """Computes `scale` times the gradient magnitude over the last two axes."""

    input_count = 1

    def __init__(self, backend: GLBackend, scale: float = 1.0) -> None:
        super().__init__(backend)
        self.scale = float(scale)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        """Validate the input, and return the output's spec, which is the same."""
        (x,) = inputs
        if len(x.shape) < 2 or x.dtype not in (np.float16, np.float32):
            raise InvalidArgumentError(f"Sobel's input must be float16 or float32 with at least 2 axes, not {x}")
        return [x]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Record the dispatch, once for each input shape. The inherited `onExecute` replays it."""
        (x,), (y,) = inputs, outputs
        self.dispatch(
            Path(__file__).with_name("sobel.comp"),
            reads={"x": x},
            writes={"y": y},
            params={"width": Divisor(x.shape[-1]), "height": Divisor(x.shape[-2]), "scale": self.scale},
            threads=y.size,
        )


def main() -> None:
    rows, columns = np.ogrid[-8:9, -20:21]
    disc = np.where(np.hypot(rows, columns / 2) < 6.5, 255, 0).astype(np.uint8)
    with GLBackend() as backend:
        sobel = Sobel(backend, scale=0.25)

        @backend.compile
        def detect_edges(pixels: Tensor) -> Tensor:
            (edges,) = F.execute(sobel, pixels / 255)
            return edges > 0.6

        for line in detect_edges(disc).numpy():
            print("".join(np.where(line, "#", ".")))


if __name__ == "__main__":
    main()
