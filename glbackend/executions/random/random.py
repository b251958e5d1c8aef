"""Random numbers. The device counts each execution's runs, so a replayed plan gives new numbers with no upload."""

from collections.abc import Mapping, Sequence

import numpy as np

from glbackend.core.spec import FLOAT64, DType, Shape, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Param


class _GLRandom(Execution):
    """Fills one floating-point tensor. With a `seed`, the sequence of runs is reproducible."""

    input_count = 0

    def __init__(self, backend: Runtime, shape: Shape, dtype: DType, seed: float | None) -> None:
        super().__init__(backend)
        if dtype.kind != "f":
            raise InvalidArgumentError(f"dtype must be a floating-point type, got {dtype}")
        self.spec, self.seed = TensorSpec(shape, dtype), seed

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return [self.spec]

    def _record_generator(self, y: Tensor, params: Mapping[str, Param], *, is_normal: bool) -> None:
        # Each shape counts its own runs, so it needs its own key, or a new shape would repeat the first run's numbers.
        entropy = None if self.seed is None else int(np.float64(self.seed).view(np.uint64))
        key = np.random.SeedSequence(entropy, spawn_key=() if entropy is None else y.shape).generate_state(2)
        run_count = self.constant(np.zeros(2, np.uint32))
        self.dispatch(
            "random/random.comp",
            reads={"run_count": run_count},
            writes={"y": y},
            defines={"NORMAL": is_normal, "IS_FLOAT64": y.dtype == FLOAT64},
            params={**params, "key": list(key)},
            threads=y.spec.quads,
        )
        self.dispatch("random/increment_run_count.comp", writes={"run_count": run_count}, groups=1, local_size=1)


class GLRandomUniform(_GLRandom):
    """Uniformly distributed numbers in [low, high). With the default bounds, float32 is never 0 either."""

    def __init__(
        self, backend: Runtime, shape: Shape, dtype: DType, seed: float | None, low: float = 0.0, high: float = 1.0
    ) -> None:
        super().__init__(backend, shape, dtype, seed)
        self.low, self.high = float(low), float(high)

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        with np.errstate(all="ignore"):
            lower_bound, upper_bound = np.sort(np.array([self.low, self.high], self.spec.dtype))
        # Rounding to the output's dtype must not reach the upper bound.
        limits = {"min_value": float(lower_bound), "max_value": float(np.nextafter(upper_bound, lower_bound))}
        self._record_generator(outputs[0], {"low": self.low, "high": self.high, **limits}, is_normal=False)


class GLRandomNormal(_GLRandom):
    """Normally distributed numbers with the given `mean` and the standard deviation `scale`."""

    def __init__(
        self, backend: Runtime, shape: Shape, dtype: DType, seed: float | None, mean: float = 0.0, scale: float = 1.0
    ) -> None:
        super().__init__(backend, shape, dtype, seed)
        self.mean, self.scale = float(mean), float(scale)

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._record_generator(outputs[0], {"mean": self.mean, "scale": self.scale}, is_normal=True)
