"""The strings of a model. Protobuf returns a string field as bytes when it is not valid UTF-8."""


def decode_text(field: str | bytes) -> str:
    """Return `field` as text. Invalid bytes become backslash escapes, so that distinct names stay distinct."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")
