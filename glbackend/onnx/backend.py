"""ONNX's standard backend interface. Pass this module wherever an `onnx.backend.base.Backend` is expected."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from glbackend.compiler.support import count_unsupported_nodes
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.onnx.importer import import_model
from glbackend.onnx.loading import ModelSource
from glbackend.onnx.session import InferenceSession


class PreparedModel(base.BackendRep):
    """A loaded model, as `prepare` returns it. `session` is its `InferenceSession`."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._outputs = base.namedtupledict("Outputs", [output.name for output in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run the model.

        Args:
            inputs: One array, a list of arrays in the order of the model's inputs, or a dict by input name.
            **kwargs: Ignored.

        Returns:
            The outputs, as a tuple that can also be indexed by output name.

        Raises:
            InvalidArgumentError: `inputs` do not match the model's inputs.
        """
        names = [argument.name for argument in self.session.get_inputs()]
        return self._outputs(*self.session.run(None, _make_input_feed(names, inputs)))


def supports_device(device: str) -> bool:
    """Return whether `device` is "CPU" or "GPU", with or without an index such as ":0".

    ONNX defines only "CPU" and "CUDA". Inputs and outputs are in host memory, which is what "CPU" promises.
    """
    return device.split(":")[0] in ("CPU", "GPU")


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """Return whether `device` and every operator of `model` are supported. `kwargs` are ignored."""
    return supports_device(device) and not count_unsupported_nodes(import_model(model))


def prepare(model: ModelSource, device: str = "CPU", **kwargs: Any) -> PreparedModel:
    """Load a model.

    Args:
        model: A path, bytes or a ModelProto.
        device: "CPU" or "GPU". It does not select the GPU; `backend` does.
        **kwargs: Keywords of `InferenceSession`, such as `backend`.

    Returns:
        The model, ready to run.

    Raises:
        InvalidArgumentError: `model` cannot be read or is malformed.
        UnsupportedError: `device`, an operator or a data type is not supported.
    """
    if not supports_device(device):
        raise UnsupportedError(f"device must be 'CPU' or 'GPU', not {device!r}; select a GPU with backend=")
    return PreparedModel(InferenceSession(model, **kwargs))


def run_model(model: ModelSource, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    """Return `prepare(model, device, **kwargs).run(inputs)`."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Run one node.

    Args:
        node: The node.
        inputs: One array, a list with an array for each input that is not omitted, or a dict by input name.
        device: As for `prepare`.
        outputs_info: Ignored.
        opset_version: The opset of the node's domain. The default is the newest for ONNX's domain, and otherwise 1.
        **kwargs: Keywords of `InferenceSession`, such as `backend`.

    Returns:
        The outputs, as a tuple that can also be indexed by output name.

    Raises:
        InvalidArgumentError: `node` is malformed, or `inputs` do not match it.
        UnsupportedError: `device`, the operator or a data type is not supported.
    """
    feeds = {name: np.asarray(x) for name, x in _make_input_feed(list(filter(None, node.input)), inputs).items()}
    input_infos = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid(node.domain, opset_version or (1 if node.domain else onnx.defs.onnx_opset_version()))
    model = helper.make_model(helper.make_graph([node], "node", input_infos, outputs), opset_imports=[opset])
    return run_model(model, feeds, device, **kwargs)


def _make_input_feed(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    arrays = list(inputs) if isinstance(inputs, list | tuple | Iterator) else [inputs]
    if len(arrays) != len(names):
        raise InvalidArgumentError(f"expected {len(names)} input(s), for {list(names)}, but was given {len(arrays)}")
    return dict(zip(names, arrays, strict=True))
