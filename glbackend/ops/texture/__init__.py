"""The texture operators."""
