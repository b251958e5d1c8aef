"""A model's descriptive metadata."""

from dataclasses import dataclass

import onnx

from glbackend.onnx.text import decode_text


@dataclass(frozen=True)
class ModelMetadata:
    """The result of `InferenceSession.get_modelmeta`, with the fields that it has in ONNX Runtime."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def read_metadata(model: onnx.ModelProto) -> ModelMetadata:
    return ModelMetadata(
        producer_name=decode_text(model.producer_name),
        graph_name=decode_text(model.graph.name),
        graph_description=decode_text(model.graph.doc_string),
        domain=decode_text(model.domain),
        description=decode_text(model.doc_string),
        version=model.model_version,
        custom_metadata_map={decode_text(entry.key): decode_text(entry.value) for entry in model.metadata_props},
    )
