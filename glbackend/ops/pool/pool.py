"""MaxPool, AveragePool and LpPool."""

from collections.abc import Sequence

from glbackend.core.spec import INT64
from glbackend.core.tensor import Tensor
from glbackend.executions.pool.pool import GLPool, PoolOp
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def _define_pool(name: str, op: PoolOp, properties: OpProperty = OpProperty.NONE) -> OpDef:
    def lower_pool(
        recorder: Recorder,
        x: Tensor,
        *,
        kernel_shape: Sequence[int],
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
        count_include_pad: int = 0,
        dilations: Sequence[int] | None = None,
        p: float = 2,
        pads: Sequence[int] | None = None,
        storage_order: int = 0,
        strides: Sequence[int] | None = None,
        output_count: int,
    ) -> list[Tensor]:
        execution = GLPool(
            recorder.backend, op, kernel_shape, strides=strides, pads=pads, dilations=dilations, auto_pad=auto_pad,
            ceil_mode=bool(ceil_mode), count_include_pad=bool(count_include_pad), p=p, channels_last=x.packing > 1,
            indices=None if output_count == 1 else "F" if storage_order else "C",
        )  # fmt: skip
        return recorder.apply_all(execution, [x])

    properties |= OpProperty.ANY_LAYOUT | OpProperty.READS_CHANNELS_LAST
    return OpDef(name, lower=lower_pool, dtype=[input_dtype(), INT64], rank=input_rank(), properties=properties)


register_op(_define_pool("MaxPool", "max", OpProperty.PRESERVES_RANGE | OpProperty.WRITES_CHANNELS_LAST))
register_op(_define_pool("AveragePool", "mean", OpProperty.PRESERVES_RANGE | OpProperty.WRITES_CHANNELS_LAST))
register_op(_define_pool("LpPool", "norm"))
