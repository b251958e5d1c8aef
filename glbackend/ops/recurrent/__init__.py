"""The recurrent operators."""
