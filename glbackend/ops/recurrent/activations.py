"""A recurrent layer's activations, as one expression."""

from collections.abc import Iterator, Sequence

from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import Expression, make_call, make_inputs
from glbackend.ops.registry import OP_DEFS, call_op_function

# Each activation's operator, and the attributes that it takes from the layer's lists.
_ACTIVATIONS = {
    name.lower(): (name, ("alpha", "beta")[:count])
    for count, names in enumerate(
        [
            ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"),
            ("LeakyRelu", "ThresholdedRelu", "Elu"),
            ("HardSigmoid", "Affine", "ScaledTanh"),
        ]
    )
    for name in names
}


def make_activations_expression(
    names: Sequence[str], count_per_direction: int, alphas: Sequence[float], betas: Sequence[float], clip: float | None
) -> Expression:
    """Return an expression of (x, is the first activation, is the second, is the second direction).

    The shader passes constants for the choice of activation, so the compiler keeps only that one.
    """
    x, is_first, is_second, is_second_direction = make_inputs(4)
    clipped = x if clip is None else make_call("minimum", make_call("maximum", x, -clip), clip)
    parameters = {"alpha": iter(alphas), "beta": iter(betas)}
    directions = []
    for start in range(0, len(names), count_per_direction):
        # As in ONNX Runtime, the clip does not apply to an LSTM's cell state, the input of the third activation.
        inputs = (clipped, clipped, x)[:count_per_direction]
        *earlier, selected = (
            _make_activation(name, operand, parameters) for name, operand in zip(names[start:], inputs, strict=False)
        )
        for condition, function in zip((is_first, is_second), earlier, strict=False):
            selected = make_call("where", condition, function, selected)
        directions.append(selected)
    first, last = directions[0], directions[-1]
    return first if first == last else make_call("where", is_second_direction, last, first)


def _make_activation(name: str, x: Expression, parameters: dict[str, Iterator[float]]) -> Expression:
    if name.lower() not in _ACTIVATIONS:
        raise InvalidArgumentError(f"activations has the unknown name {name!r}")
    op, attribute_names = _ACTIVATIONS[name.lower()]
    attributes = {key: value for key in attribute_names if (value := next(parameters[key], None)) is not None}
    if op == "Affine":
        return x * attributes.get("alpha", 1.0) + attributes.get("beta", 0.0)
    if op == "ScaledTanh":
        return make_call("tanh", x * attributes.get("beta", 1.0)) * attributes.get("alpha", 1.0)
    function = OP_DEFS[op].expression
    assert function is not None
    result: Expression = call_op_function(function, [x], attributes)
    return result
