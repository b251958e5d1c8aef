"""glbackend.Execute, which runs any `Execution` as a node."""

from glbackend.core.symbolic.values import force_value
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.runtime.execution import Execution
from glbackend.runtime.recorder import Recorder

EXECUTE = "glbackend.Execute"


def lower_execute(recorder: Recorder, *inputs: Tensor, execution: Execution, output_count: int) -> list[Tensor]:
    name = type(execution).__name__
    if execution.backend is not recorder.backend:
        raise InvalidArgumentError(f"execution {name} belongs to another backend than its inputs")
    if execution.input_count not in (None, len(inputs)):
        raise InvalidArgumentError(f"{name} takes {execution.input_count} input(s), but got {len(inputs)}")
    if not type(execution).__module__.startswith("glbackend."):  # a user's code gets real integers
        inputs = tuple([x.view(force_value(x.spec)) for x in inputs])
    outputs = recorder.apply_all(execution, inputs)
    if len(outputs) != output_count:
        raise InvalidArgumentError(f"{name} has {len(outputs)} output(s), but output_count is {output_count}")
    return outputs


# It has no type rules, since the execution derives its outputs' types from the inputs' full specs.
register_op(OpDef(EXECUTE, lower=lower_execute, properties=OpProperty.ANY_LAYOUT | OpProperty.MAY_RETURN_INPUT))
