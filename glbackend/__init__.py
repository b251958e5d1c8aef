"""Neural network inference on OpenGL compute shaders."""

import importlib.util
from typing import TYPE_CHECKING, Any

from glbackend import functional
from glbackend.backend import GLBackend
from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.default import default_backend, set_default_backend
from glbackend.eager.scalar import Scalar
from glbackend.errors import (
    CheckError,
    DriverError,
    GLBackendError,
    InvalidArgumentError,
    OutOfMemoryError,
    UnsupportedError,
)
from glbackend.executions.attention.attention import GLAttention
from glbackend.executions.conv.conv import GLConv
from glbackend.executions.conv.conv_transpose import GLConvTranspose
from glbackend.executions.elementwise.unary import GLUnary
from glbackend.executions.gemm.matmul import GLMatMul
from glbackend.executions.image.grid_sample import GLGridSample
from glbackend.executions.image.resize import GLResize
from glbackend.executions.indexing.gather import GLGather
from glbackend.executions.indexing.pad import GLPad
from glbackend.executions.indexing.scatter import GLScatter
from glbackend.executions.normalization.layer_norm import GLLayerNorm
from glbackend.executions.normalization.softmax import GLSoftmax
from glbackend.executions.pool.pool import GLPool
from glbackend.executions.reduce.reduce import GLReduce
from glbackend.executions.sort.top_k import GLTopK
from glbackend.executions.strided.concat import GLConcat
from glbackend.executions.strided.packing import GLPacking
from glbackend.executions.strided.permute import GLPermute
from glbackend.executions.texture.sample import GLTextureSample
from glbackend.executions.texture.sample_coords_grad import GLTextureSampleCoordsGrad
from glbackend.executions.texture.sample_grad import GLTextureSampleGrad
from glbackend.frames.transform import FrameTransform
from glbackend.gl.device import Device
from glbackend.onnx.options import ExecutionMode, GraphOptimizationLevel, SessionOptions, get_available_providers
from glbackend.runtime.execution import Execution
from glbackend.runtime.pending import Pending
from glbackend.shader.params import Divisor

if TYPE_CHECKING:
    from glbackend.onnx.session import InferenceSession as InferenceSession

__version__ = "0.1.0"

__all__ = [
    "CheckError",
    "Device",
    "Divisor",
    "DriverError",
    "Execution",
    "ExecutionMode",
    "FrameTransform",
    "GLAttention",
    "GLBackend",
    "GLBackendError",
    "GLConcat",
    "GLConv",
    "GLConvTranspose",
    "GLGather",
    "GLGridSample",
    "GLLayerNorm",
    "GLMatMul",
    "GLPacking",
    "GLPad",
    "GLPermute",
    "GLPool",
    "GLReduce",
    "GLResize",
    "GLScatter",
    "GLSoftmax",
    "GLTextureSample",
    "GLTextureSampleCoordsGrad",
    "GLTextureSampleGrad",
    "GLTopK",
    "GLUnary",
    "GraphOptimizationLevel",
    "InvalidArgumentError",
    "OutOfMemoryError",
    "Pending",
    "Scalar",
    "SessionOptions",
    "Tensor",
    "TensorSpec",
    "UnsupportedError",
    "default_backend",
    "functional",
    "get_available_providers",
    "set_default_backend",
]

# Imported on first use, so that the core works without `onnx`.
_NEED_ONNX = {"InferenceSession": "glbackend.onnx.session"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_ONNX:
        raise AttributeError(f"module 'glbackend' has no attribute {name!r}")
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError(f"glbackend.{name} needs the onnx package: pip install onnx", name="onnx")
    return getattr(importlib.import_module(_NEED_ONNX[name]), name)
